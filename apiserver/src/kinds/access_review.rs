//! The reviews: questions about who somebody is and what they may do. Creating one answers it, and stores nothing.

use k8s_openapi::api::authentication::v1::{SelfSubjectReview, TokenReview};
use k8s_openapi::api::authorization::v1::{
    LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview,
};

use super::Kind;
use super::table::Printer;
use super::typed::Rules;

macro_rules! reviews {
    ($($kind:ty, namespaced: $namespaced:literal;)*) => {
        pub fn kinds() -> Vec<Kind> {
            vec![$(Kind { answered: true, ..Kind::of::<$kind>() }),*]
        }

        $(impl Rules for $kind {
            const NAMESPACED: bool = $namespaced;
            const COLUMNS: &'static [Printer<Self>] = &[Printer::NAME];
        })*
    };
}

reviews! {
    SelfSubjectReview, namespaced: false;
    TokenReview, namespaced: false;
    LocalSubjectAccessReview, namespaced: true;
    SelfSubjectAccessReview, namespaced: false;
    SelfSubjectRulesReview, namespaced: false;
    SubjectAccessReview, namespaced: false;
}
