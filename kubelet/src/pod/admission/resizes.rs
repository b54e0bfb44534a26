//! Making room for a resize, at once or when other pods give some up.

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_api::resources::{CPU, INFEASIBLE, MEMORY, Resources};
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::Pod;
use tokio::sync::Notify;

use super::{Ledger, Tenants, amount, not_enough, requests};
use crate::pod::resize::Obstacle;

/// A resize that the node is large enough for, but too full.
pub struct Deferred {
    pub uid: String,
    /// Higher priorities first, and among equals Guaranteed pods.
    rank: Reverse<(i32, bool)>,
    wanted: Resources,
    room: Resources,
    granted: Arc<Notify>,
}

impl Tenants {
    /// Gives a pod the room for `desired` in place of that for `allocated`, or says why not.
    /// If there is room later, it is set aside and `granted` is notified; asking again then succeeds.
    pub fn resize(
        &self,
        allocated: &Pod,
        desired: &Pod,
        room: Resources,
        granted: &Arc<Notify>,
    ) -> Result<(), Obstacle> {
        let (uid, wanted, mut ledger) = (desired.uid(), requests(desired), self.0.lock());
        // What was set aside may have been for an earlier wish.
        ledger.hold(uid, requests(allocated));
        let arrival = ledger.deferred.iter().position(|deferred| deferred.uid == uid);
        let verdict = too_large(&wanted, &room).or_else(|| ledger.too_full(uid, &wanted, &room));
        ledger.deferred.retain(|deferred| deferred.uid != uid);
        match &verdict {
            None => ledger.hold(uid, wanted),
            Some(obstacle) if obstacle.reason == INFEASIBLE => {}
            Some(_) => {
                let is_guaranteed = desired.status.iter().any(|it| it.qos_class.as_deref() == Some("Guaranteed"));
                let rank = Reverse((desired.priority(), is_guaranteed));
                let place = arrival.unwrap_or(ledger.deferred.len());
                ledger
                    .deferred
                    .insert(place, Deferred { uid: uid.to_owned(), rank, wanted, room, granted: granted.clone() });
                ledger.deferred.sort_by_key(|deferred| deferred.rank);
            }
        }
        ledger.grant_deferred();
        verdict.map_or(Ok(()), Err)
    }
}

impl Ledger {
    /// Changes what a pod holds. One that has left stays away.
    fn hold(&mut self, uid: &str, requests: Resources) {
        if let Some(held) = self.requests.get_mut(uid) {
            self.total.subtract(held);
            self.total.add(&requests);
            *held = requests;
        }
    }

    pub(super) fn grant_deferred(&mut self) {
        // A resize may give up one resource as it takes another, so each grant starts the search again.
        while let Some(first) =
            self.deferred.iter().position(|it| self.too_full(&it.uid, &it.wanted, &it.room).is_none())
        {
            let Deferred { uid, wanted, granted, .. } = self.deferred.remove(first);
            self.hold(&uid, wanted);
            granted.notify_one();
        }
    }

    fn too_full(&self, uid: &str, wanted: &Resources, room: &Resources) -> Option<Obstacle> {
        let held = self.requests.get(uid)?;
        [CPU, MEMORY].into_iter().find_map(|name| {
            let [requested, own, total, capacity] = [wanted, held, &self.total, room].map(|it| amount(it, name));
            let used = total.saturating_sub(own);
            (requested > own && requested > capacity.saturating_sub(used)).then(|| Obstacle {
                reason: "Deferred".into(),
                message: not_enough(name, [requested, used, capacity]),
                awaited: Some(name),
            })
        })
    }
}

fn too_large(wanted: &Resources, room: &Resources) -> Option<Obstacle> {
    [MEMORY, CPU].into_iter().find_map(|name| {
        let [requested, capacity] = [wanted, room].map(|resources| amount(resources, name));
        (requested > capacity).then(|| Obstacle {
            reason: INFEASIBLE.into(),
            message: format!("Node didn't have enough capacity: {name}, requested: {requested}, capacity: {capacity}"),
            awaited: None,
        })
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn pod(uid: &str, cpu: u32, priority: i32) -> Pod {
        let containers = format!("containers: [{{name: c, resources: {{requests: {{cpu: '{cpu}'}}}}}}]");
        serde_saphyr::from_str(&format!("{{metadata: {{uid: {uid}}}, spec: {{priority: {priority}, {containers}}}}}"))
            .unwrap()
    }

    #[test]
    fn freed_room_goes_to_the_deferred_resizes_by_priority_and_then_by_arrival() {
        let tenants = Tenants::default();
        let signals: [Arc<Notify>; 3] = Default::default();
        let resize = |index: usize, cpu| {
            let (uid, priority) = [("early", 0), ("late", 0), ("high", 9)][index];
            tenants.resize(
                &pod(uid, 1, priority),
                &pod(uid, cpu, priority),
                requests(&pod("node", 4, 0)),
                &signals[index],
            )
        };
        let granted = || signals.each_ref().map(|signal| signal.notified().now_or_never().is_some());
        ["early", "late", "high", "leaver"].iter().for_each(|uid| tenants.add(&pod(uid, 1, 0)));

        let message = resize(0, 5).unwrap_err().message;
        assert_eq!(message, "Node didn't have enough capacity: cpu, requested: 5000, capacity: 4000");
        for index in [0, 1, 2, 0] {
            let message = resize(index, 2).unwrap_err().message;
            assert_eq!(message, "Node didn't have enough resource: cpu, requested: 2000, used: 3000, capacity: 4000");
        }
        tenants.remove("leaver");
        assert_eq!(granted(), [false, false, true]);
        // It has changed its mind meanwhile.
        resize(2, 1).unwrap();
        assert_eq!(granted(), [true, false, false]);
        assert_eq!((resize(1, 2).is_ok(), resize(0, 2).is_ok()), (false, true));
    }
}
