//! PriorityLevelConfigurations: a share of the server, and what happens to requests beyond it.

use coracle_api::ObjectExt;
use k8s_openapi::api::flowcontrol::v1::{
    LimitedPriorityLevelConfiguration, PriorityLevelConfiguration, QueuingConfiguration,
};
use serde_json::{Value, json};

use super::{CATCH_ALL, EXEMPT, validate_conditions};
use crate::kinds::parts::{Differs, Status, generation, status};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, fill};
use crate::kinds::{Kind, Subresource};
use crate::validation::Field;

const MAX_QUEUES: i32 = 10_000_000;
/// A hand of queues is dealt from one hash, which has this many bits to spare.
const MAX_ENTROPY_BITS: f64 = 60.0;

pub fn kind() -> Kind {
    Kind {
        subresources: vec![Subresource::Status],
        system_objects: || {
            let exempt = json!({"metadata": {"name": EXEMPT}, "spec": {"type": "Exempt", "exempt": {}}});
            vec![exempt, json!({"metadata": {"name": CATCH_ALL}, "spec": catch_all()})]
        },
        ..Kind::of::<PriorityLevelConfiguration>()
    }
}

fn catch_all() -> Value {
    let limited = json!({"nominalConcurrencyShares": 5, "lendablePercent": 0, "limitResponse": {"type": "Reject"}});
    json!({"type": "Limited", "limited": limited})
}

fn figure(number: Option<i32>) -> Value {
    number.map_or("<none>".into(), Value::from)
}

fn queuing(level: &PriorityLevelConfiguration, read: fn(&QueuingConfiguration) -> Option<i32>) -> Value {
    figure(level.spec.limited.as_ref().and_then(|limited| read(limited.limit_response.queuing.as_ref()?)))
}

impl Rules for PriorityLevelConfiguration {
    const STATUS: Option<Status<Self>> = status!(None);
    const STATUS_WRITES_METADATA: bool = false;
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = super::STORED_ONLY;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Type", "Whether it is limited.", |level, _| level.spec.type_.as_str().into()),
        Printer::<Self>::text("NominalConcurrencyShares", "Its share of the server.", |level, _| {
            figure(level.spec.limited.as_ref().and_then(|limited| limited.nominal_concurrency_shares))
        }),
        Printer::<Self>::text("Queues", "How many queues it has.", |level, _| queuing(level, |it| it.queues)),
        Printer::<Self>::text("HandSize", "How many a flow may use.", |level, _| queuing(level, |it| it.hand_size)),
        Printer::<Self>::text("QueueLengthLimit", "How many requests a queue holds.", |level, _| {
            queuing(level, |it| it.queue_length_limit)
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        if let Some(exempt) = &mut self.spec.exempt {
            fill(&mut exempt.nominal_concurrency_shares, 0);
            fill(&mut exempt.lendable_percent, 0);
        }
        let Some(limited) = &mut self.spec.limited else { return };
        fill(&mut limited.nominal_concurrency_shares, 30);
        fill(&mut limited.lendable_percent, 0);
        if let Some(queuing) = &mut limited.limit_response.queuing {
            fill(&mut queuing.queues, 64);
            fill(&mut queuing.hand_size, 8);
            fill(&mut queuing.queue_length_limit, 50);
        }
    }

    fn validate(&self, root: Field) {
        let (spec, at) = (&self.spec, root.child("spec"));
        if (self.name() == EXEMPT) != (spec.type_ == "Exempt") {
            at.child("type").invalid(&spec.type_, "must be 'Exempt' if and only if `name` is 'exempt'");
        }
        match spec.type_.as_str() {
            "Exempt" => {
                if spec.limited.is_some() {
                    at.child("limited").forbidden("must be nil if the type is not Limited");
                }
                if let Some(exempt) = &spec.exempt {
                    validate_share(exempt.nominal_concurrency_shares, exempt.lendable_percent, at.child("exempt"));
                }
            }
            "Limited" => {
                if spec.exempt.is_some() {
                    at.child("exempt").forbidden("must be nil if the type is Limited");
                }
                match &spec.limited {
                    Some(limited) => validate_limits(limited, at.child("limited")),
                    None => at.child("limited").required("must not be empty when type is Limited"),
                }
            }
            other => at.child("type").not_supported(other, &["Exempt", "Limited"]),
        }
        if self.name() == CATCH_ALL && json!(spec) != catch_all() {
            at.invalid(spec, format!("spec of '{CATCH_ALL}' must equal the fixed value"));
        }
        let conditions = self.status.iter().flat_map(|status| status.conditions.items());
        validate_conditions(&Vec::from_iter(conditions.map(|it| &it.type_)), root);
    }
}

fn validate_share(shares: Option<i32>, lendable: Option<i32>, at: Field) {
    at.child("nominalConcurrencyShares").non_negative(shares);
    at.child("lendablePercent").within(lendable, 0..=100);
}

fn validate_limits(limited: &LimitedPriorityLevelConfiguration, at: Field) {
    validate_share(limited.nominal_concurrency_shares, limited.lendable_percent, at);
    at.child("borrowingLimitPercent").non_negative(limited.borrowing_limit_percent);
    let (response, at) = (&limited.limit_response, at.child("limitResponse"));
    match (response.type_.as_str(), &response.queuing) {
        ("Reject", None) => {}
        ("Reject", Some(_)) => {
            at.child("queuing").forbidden("must be nil if limited.limitResponse.type is not Limited")
        }
        ("Queue", None) => at.child("queuing").required("must not be empty if limited.limitResponse.type is Limited"),
        ("Queue", Some(queuing)) => validate_queuing(queuing, at.child("queuing")),
        (other, _) => at.child("type").not_supported(other, &["Queue", "Reject"]),
    }
}

fn validate_queuing(queuing: &QueuingConfiguration, at: Field) {
    let [length, queues, hand] =
        [queuing.queue_length_limit, queuing.queues, queuing.hand_size].map(|it| it.unwrap_or(0));
    for (field, number) in [("queueLengthLimit", length), ("queues", queues), ("handSize", hand)] {
        if number <= 0 {
            at.child(field).invalid(number, "must be positive");
        }
    }
    if queues > MAX_QUEUES {
        at.child("queues").invalid(queues, format!("must not be greater than {MAX_QUEUES}"));
    }
    if hand > queues {
        at.child("handSize").invalid(hand, format!("should not be greater than queues ({queues})"));
    } else if (f64::from(queues).log2() * f64::from(hand)).ceil() > MAX_ENTROPY_BITS {
        let detail = format!(
            "required entropy bits of deckSize {queues} and handSize {hand} should not be greater than {MAX_ENTROPY_BITS}"
        );
        at.child("handSize").invalid(hand, detail);
    }
}
