//! The files that a projected volume should hold, as a pure function of its sources.

use std::collections::BTreeMap;

use bytes::Bytes;
use coracle_api::PodExt;
use k8s_openapi::api::core::v1::{
    DownwardAPIVolumeFile, KeyToPath, Pod, ProjectedVolumeSource, ServiceAccountTokenProjection, VolumeProjection,
};

use super::layout::{File, Payload};
use super::token::{Token, Wanted};
use super::watches::{Data, Seen};
use crate::start::{Downward, Source, SourceKind};

const DEFAULT_MODE: i32 = 0o644;
const PRIVATE_MODE: i32 = 0o600;

pub type Sources = BTreeMap<Source, Seen>;
pub type Tokens = BTreeMap<Wanted, Token>;

/// What a projection takes from a ConfigMap or a Secret.
struct Selection<'a> {
    source: Source,
    /// With none, every key is a file of the same name.
    items: &'a [KeyToPath],
    optional: bool,
}

impl<'a> Selection<'a> {
    fn of(projection: &'a VolumeProjection) -> Option<Self> {
        let map = projection.config_map.as_ref().map(|it| (SourceKind::ConfigMap, &it.name, &it.items, it.optional));
        let secret = projection.secret.as_ref().map(|it| (SourceKind::Secret, &it.name, &it.items, it.optional));
        let (kind, name, items, optional) = map.or(secret)?;
        let source = Source { kind, name: name.clone() };
        Some(Self { source, items: items.as_deref().unwrap_or_default(), optional: optional == Some(true) })
    }
}

/// The ConfigMaps and Secrets that the volume draws on.
pub fn sources(volume: &ProjectedVolumeSource) -> impl Iterator<Item = Source> {
    volume.sources.iter().flatten().filter_map(Selection::of).map(|selection| selection.source)
}

pub fn tokens(volume: &ProjectedVolumeSource) -> impl Iterator<Item = Wanted> {
    volume.sources.iter().flatten().flat_map(|projection| &projection.service_account_token).map(Wanted::by)
}

/// Of two files with one path, the later counts. Sources that Coracle cannot serve add nothing.
pub fn project(
    volume: &ProjectedVolumeSource,
    seen: &Sources,
    tokens: &Tokens,
    downward: &Downward,
) -> Result<Payload, String> {
    let mut projector = Projector { volume, payload: Payload::default() };
    let mut errors = Vec::new();
    for projection in volume.sources.iter().flatten() {
        let added = match Selection::of(projection) {
            Some(selection) => match seen.get(&selection.source) {
                Some(Seen::Present(data)) => projector.add_keys(&selection, data),
                Some(Seen::Missing) if selection.optional => Ok(()),
                Some(Seen::Missing) => Err(format!("{} not found", selection.source)),
                Some(Seen::NotYet) | None => {
                    Err(format!("failed to sync {} cache: timed out waiting for the condition", selection.source.kind))
                }
            },
            None => {
                let mut items = projection.downward_api.iter().flat_map(|fields| fields.items.iter().flatten());
                items.try_for_each(|item| projector.add_field(item, downward))
            }
        };
        errors.extend(added.err());
        if let Some(item) = &projection.service_account_token {
            errors.extend(projector.add_token(item, tokens, downward.pod).err());
        }
    }
    errors.dedup();
    match errors.as_slice() {
        [] => Ok(projector.payload),
        [only] => Err(only.clone()),
        several => Err(format!("[{}]", several.join(", "))),
    }
}

struct Projector<'a> {
    volume: &'a ProjectedVolumeSource,
    payload: Payload,
}

impl Projector<'_> {
    fn add_keys(&mut self, selection: &Selection, data: &Data) -> Result<(), String> {
        if selection.items.is_empty() {
            return data.iter().try_for_each(|(key, contents)| self.add(key, contents.clone(), None, None));
        }
        selection.items.iter().try_for_each(|item| match (data.get(&item.key), selection.source.kind) {
            (Some(contents), _) => self.add(&item.path, contents.clone(), item.mode, item.user),
            (None, _) if selection.optional => Ok(()),
            (None, SourceKind::ConfigMap) => Err(format!("configmap references non-existent config key: {}", item.key)),
            (None, SourceKind::Secret) => Err(format!("references non-existent secret key: {}", item.key)),
        })
    }

    fn add_field(&mut self, item: &DownwardAPIVolumeFile, downward: &Downward) -> Result<(), String> {
        let text = match (&item.field_ref, &item.resource_field_ref) {
            (Some(field), _) => downward.field(&field.field_path)?,
            (None, Some(resource)) => downward.resource("", resource)?,
            (None, None) => String::new(),
        };
        self.add(&item.path, text.into(), item.mode, item.user)
    }

    /// The token is for its owner alone, if the pod says who will read it.
    fn add_token(&mut self, item: &ServiceAccountTokenProjection, tokens: &Tokens, pod: &Pod) -> Result<(), String> {
        let token = match tokens.get(&Wanted::by(item)) {
            Some(Token::Issued(token)) => token.clone(),
            Some(Token::Failed(why)) => return Err(why.clone()),
            Some(Token::NotYet) => return Err("failed to fetch token: the apiserver has not answered".to_owned()),
            // A simulated node asks for none.
            None => return Ok(()),
        };
        let user = item.user.or(self.volume.default_user).or_else(|| sole_user(pod));
        let has_group = pod.spec.iter().flat_map(|spec| &spec.security_context).any(|it| it.fs_group.is_some());
        self.add(&item.path, token, (user.is_some() || has_group).then_some(PRIVATE_MODE), user)
    }

    fn add(&mut self, path: &str, contents: Bytes, mode: Option<i32>, user: Option<i64>) -> Result<(), String> {
        let mode = mode.or(self.volume.default_mode).unwrap_or(DEFAULT_MODE).cast_unsigned() & 0o777;
        let user = user.or(self.volume.default_user);
        let user = user.map(|id| u32::try_from(id).map_err(|_| format!("{id} is not a user ID"))).transpose()?;
        self.payload.insert(path, File { contents, mode, user })
    }
}

/// The `runAsUser` that all the pod's containers have, if they have the same.
fn sole_user(pod: &Pod) -> Option<i64> {
    let shared = pod.spec.as_ref()?.security_context.as_ref().and_then(|context| context.run_as_user);
    let containers = pod.init_containers().iter().chain(pod.containers());
    let mut users = containers.map(|it| it.security_context.as_ref().and_then(|own| own.run_as_user).or(shared));
    let first = users.next()?;
    first.filter(|_| users.all(|user| user == first))
}
