use super::*;

fn part(of: &Type, name: &str) -> &'static Type {
    match of.field(name).unwrap().shape {
        Shape::Struct(inner) | Shape::List(&Shape::Struct(inner)) => inner,
        other => panic!("{name} is {other:?}"),
    }
}

#[test]
fn every_row_parses_and_fits_the_decoder() {
    assert!(table::TYPES.is_sorted_by_key(|of| of.name));
    for of in table::TYPES.iter() {
        // The decoder notes the fields it has seen in 128 bits.
        assert!(of.fields().len() <= 128, "{of:?}");
        let mut tags: Vec<_> = of.declared_fields().iter().map(|field| field.tag).collect();
        tags.sort_unstable();
        assert!(tags.windows(2).all(|pair| pair[0] != pair[1]), "{of:?} repeats a protobuf number");
    }
}

#[test]
fn kinds_are_found_by_group_and_version() {
    assert_eq!(find("v1", "Event").unwrap().name, "core.v1.Event");
    assert_eq!(find("events.k8s.io/v1", "Event").unwrap().name, "events.v1.Event");
    assert!(find("meta.k8s.io/v1", "DeleteOptions").is_some());
    assert!(find("autoscaling/v1", "Scale").is_some() && find("policy/v1", "Eviction").is_some());
    assert!(find("apps/v1", "Pod").is_none() && find("v1", "Container").is_none());
}

#[test]
fn fields_carry_their_merge_rules() {
    let spec = part(find("v1", "Pod").unwrap(), "spec");
    let ports = part(spec, "containers").field("ports").unwrap();
    assert_eq!((ports.list_type, ports.list_map_keys), (Some("map"), Some("containerPort,protocol")));
    assert_eq!(ports.patch_merge_key, Some("containerPort"));
    assert!(spec.field("volumes").unwrap().has_patch_strategy("retainKeys"));
    assert_eq!(spec.field("nodeSelector").unwrap().map_type, Some("atomic"));
    assert!(part(spec, "imagePullSecrets").atomic);
}

#[test]
fn an_inlined_struct_is_flat_in_json_only() {
    let volume = part(part(find("v1", "Pod").unwrap(), "spec"), "volumes");
    assert!(volume.field("emptyDir").unwrap().pointer);
    assert_eq!(volume.declared_fields().iter().map(|field| field.inline).collect::<Vec<_>>(), [false, true]);
}
