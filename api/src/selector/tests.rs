use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

#[test]
fn each_operator_selects_what_it_says() {
    let labels = BTreeMap::from([("env", "prod"), ("size", "3"), ("blank", "")].map(|(k, v)| (k.into(), v.into())));
    let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
    for text in
        ["", " env = prod ", "env==prod,size", "env in (qa, prod)", "x notin (a)", "x!=a", "!x", "size>2", "blank="]
    {
        assert!(matches(text), "{text}");
    }
    for text in ["env=dev", "env!=prod", "env notin (prod)", "env in ()", "x", "!env", "size<3", "env>1", "x=", "env,x"]
    {
        assert!(!matches(text), "{text}");
    }
}

#[test]
fn malformed_selectors_are_refused() {
    for text in ["a in (b", "a in b", "a,", ",a", "a b", "=b", "!a=b", "a=b=c", "a>x", "-a", "a/b/c", "a=é"] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
}

#[test]
fn a_structured_selector_prints_in_key_order() {
    let read = |selector| Selector::try_from(&serde_json::from_value::<LabelSelector>(selector).unwrap());
    let expression = json!({"key": "a", "operator": "In", "values": ["y", "x"]});
    let selector = read(json!({"matchLabels": {"b": "1"}, "matchExpressions": [expression]}));
    assert_eq!(selector.unwrap().to_string(), "a in (x,y),b=1");
    assert!(read(json!({"matchExpressions": [{"key": "a", "operator": "In"}]})).is_err());
    assert!(read(json!({"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]})).is_err());
}

#[test]
fn field_selectors_take_escapes_and_empty_values() {
    let selector: FieldSelector = r"a==x\,y,b!=z,c=".parse().unwrap();
    assert_eq!(["a", "b", "c"].map(|field| selector.required_value(field)), [Some("x,y"), None, Some("")]);
    assert!(selector.matches_with(|field| if field == "a" { "x,y" } else { "" }));
    assert!(!selector.matches_with(|_| "z"));
    for text in ["a", r"a=\x", "a=b=c", r"a=b\"] {
        assert!(text.parse::<FieldSelector>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_accepted_prints_as_the_same_selector(text in "(a|b|1| in | notin |[=!(),<> é]){0,8}") {
        if let Ok(selector) = text.parse::<Selector>() {
            prop_assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }
}
