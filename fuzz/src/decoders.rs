//! Whatever is accepted must mean the same after it has been written out and read again.

use coracle_api::quantity::Quantity;
use coracle_api::selector::{FieldSelector, Selector};
use coracle_model::codec::{self, Format};
use coracle_model::schema;

const KINDS: [(&str, &str); 8] = [
    ("v1", "Pod"),
    ("v1", "Event"),
    ("v1", "Node"),
    ("v1", "Secret"),
    ("apps/v1", "ControllerRevision"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("certificates.k8s.io/v1", "CertificateSigningRequest"),
    ("meta.k8s.io/v1", "DeleteOptions"),
];

/// The first byte chooses the kind, and whether the rest is a whole body or is put in an envelope.
pub fn protobuf(input: &[u8]) {
    let Some((&choice, rest)) = input.split_first() else { return };
    let (api_version, kind) = KINDS[usize::from(choice) % KINDS.len()];
    let of = schema::find(api_version, kind).expect("a kind in the field table");
    let mut body = b"k8s\0".to_vec();
    if choice < 224 {
        body.extend([0x12, rest.len() as u8 | 0x80, (rest.len() >> 7) as u8]);
    }
    body.extend(rest);
    let Ok(decoded) = codec::decode(&body, Format::Protobuf, of) else { return };
    let stored = codec::encode(&decoded.value, of);
    let again = codec::decode(&stored, Format::Json, of).expect("what was stored can be read");
    assert_eq!(String::from_utf8(codec::encode(&again.value, of)), String::from_utf8(stored));
}

pub fn selectors(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Ok(selector) = text.parse::<Selector>() {
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
    if let Ok(selector) = text.parse::<FieldSelector>() {
        std::hint::black_box(selector.matches_with(|field| field.to_owned()));
    }
}

pub fn quantities(input: &[u8]) {
    let Some(amount) = str::from_utf8(input).ok().and_then(|text| text.parse::<Quantity>().ok()) else { return };
    let canonical = amount.to_string();
    assert_eq!(canonical.parse(), Ok(amount), "{canonical}");
    assert_eq!(amount.value().signum(), amount.milli().signum());
    std::hint::black_box(
        [amount + amount, Quantity::default() - amount, amount.rounded_to_milli()].map(|it| it.to_string()),
    );
}
