use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn every_spelling_has_one_canonical_form() {
    for (text, canonical) in [
        ("0.5", "500m"),
        ("2000m", "2"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("0.5Ki", "512"),
        ("1.1Ki", "1126400m"),
        ("1000Ki", "1000Ki"),
        ("1000", "1k"),
        ("1E", "1E"),
        ("12e6", "12e6"),
        ("1E4", "10e3"),
        ("10e-1", "1"),
        ("-.25", "-250m"),
        ("0Gi", "0"),
        ("0e999999", "0"),
        ("0.0000000001", "1n"),
        ("1e-999999", "1e-9"),
        ("0.0000000005Ki", "512n"),
        ("9999999Ei", "9223372036854775807"),
    ] {
        assert_eq!(quantity(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn mistakes_are_told_apart() {
    for (text, error) in [
        ("", InvalidQuantity::Format),
        ("1 Gi", InvalidQuantity::Format),
        ("1GB", InvalidQuantity::Format),
        ("1.2.3", InvalidQuantity::Format),
        ("1K", InvalidQuantity::Suffix),
        ("1mi", InvalidQuantity::Suffix),
        ("1e29", InvalidQuantity::TooLarge),
        ("1e2000000000", InvalidQuantity::TooLarge),
    ] {
        assert_eq!(text.parse::<Quantity>(), Err(error), "{text}");
    }
}

#[test]
fn scaling_rounds_up_and_saturates() {
    assert_eq!((quantity("1100m").value(), quantity("1u").milli()), (2, 1));
    assert_eq!(quantity("1e28").milli(), i64::MAX);
    assert_eq!(quantity("100u").rounded_to_milli().to_string(), "1m");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_canonical_form_keeps_the_amount(text in "-?[0-9]{0,8}(\\.[0-9]{0,12})?(n|u|m|k|M|G|Ki|Mi|Gi|e-?[0-9])") {
        prop_assert_eq!(quantity(&quantity(&text).to_string()), quantity(&text));
    }

    #[test]
    fn subtraction_undoes_addition(a: i64, b: i64) {
        let (a, b) = (Quantity::from_bytes(a), Quantity::from_milli(b));
        prop_assert_eq!(a + b - b, a);
    }

    #[test]
    fn whatever_is_accepted_prints_as_something_accepted(text in "[-+.0-9eEKimé]{0,50}") {
        if let Ok(read) = text.parse::<Quantity>() {
            prop_assert_eq!(read.to_string().parse(), Ok(read));
        }
    }
}
