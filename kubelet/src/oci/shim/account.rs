//! Works out whom a container runs as, from its image's `/etc/passwd` and `/etc/group`.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::LinuxContainerUser;
use serde::{Deserialize, Serialize};

use crate::runtime::Security;

/// A user and perhaps a group, each a name or a number.
#[derive(Debug, Serialize, Deserialize)]
pub struct Account {
    user: String,
    group: Option<String>,
    supplemental_groups: Vec<u32>,
    #[serde(default)]
    strict_groups: bool,
}

#[derive(Debug, PartialEq)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

impl From<Identity> for LinuxContainerUser {
    fn from(Identity { uid, gid, groups, .. }: Identity) -> Self {
        Self {
            uid: uid.into(),
            gid: gid.into(),
            supplemental_groups: Some(groups.into_iter().map(i64::from).collect()),
        }
    }
}

struct User<'a> {
    name: &'a str,
    uid: u32,
    gid: u32,
    home: &'a str,
}

struct Group<'a> {
    name: &'a str,
    gid: u32,
    members: &'a str,
}

impl Account {
    /// `image_user` is `user` or `user:group`. A pod that sets the user overrides both halves.
    pub fn new(image_user: &str, security: &Security) -> Self {
        let chosen = security.user.map_or_else(|| image_user.to_owned(), |uid| uid.to_string());
        let (user, group) = chosen.split_once(':').unwrap_or((&chosen, ""));
        Self {
            user: if user.is_empty() { "0" } else { user }.to_owned(),
            group: security.group.map(|gid| gid.to_string()).or((!group.is_empty()).then(|| group.to_owned())),
            supplemental_groups: security.supplemental_groups.clone(),
            strict_groups: security.strict_groups,
        }
    }

    /// A number needs no entry in the files, but a name does.
    pub fn resolve(&self, passwd: &str, group_file: &str) -> Result<Identity> {
        let number = parse_id(&self.user);
        let user = users(passwd).find(|user| number.map_or(user.name == self.user, |uid| uid == user.uid));
        let uid = number.or(user.as_ref().map(|user| user.uid));
        let uid = uid.with_context(|| format!("no user {:?} in the image's /etc/passwd", self.user))?;
        let gid = match &self.group {
            None => user.as_ref().map_or(0, |user| user.gid),
            Some(name) => parse_id(name)
                .or_else(|| groups(group_file).find(|group| group.name == name).map(|group| group.gid))
                .with_context(|| format!("no group {name:?} in the image's /etc/group"))?,
        };
        let is_member =
            |group: &Group| user.as_ref().is_some_and(|user| group.members.split(',').any(|m| m == user.name));
        let memberships =
            groups(group_file).filter(|group| !self.strict_groups && is_member(group)).map(|group| group.gid);
        let mut groups: Vec<_> = memberships.chain([gid]).chain(self.supplemental_groups.iter().copied()).collect();
        groups.sort_unstable();
        groups.dedup();
        let home = user.map(|user| user.home).filter(|home| !home.is_empty()).unwrap_or("/");
        Ok(Identity { uid, gid, groups, home: home.to_owned() })
    }
}

/// To the kernel the largest ID means "unchanged", which would leave the container root.
fn parse_id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

fn users(passwd: &str) -> impl Iterator<Item = User<'_>> {
    passwd.lines().filter_map(|line| match Vec::from_iter(line.split(':'))[..] {
        [name, _, uid, gid, _, home, ..] => Some(User { name, uid: parse_id(uid)?, gid: parse_id(gid)?, home }),
        _ => None,
    })
}

fn groups(file: &str) -> impl Iterator<Item = Group<'_>> {
    file.lines().filter_map(|line| match Vec::from_iter(line.split(':'))[..] {
        [name, _, gid, members] => Some(Group { name, gid: parse_id(gid)?, members }),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(image_user: &str, security: Security) -> Result<(u32, u32, Vec<u32>, String)> {
        let passwd = "root:x:0:0::/root:/bin/sh\nnonsense\nweb:x:101:102::/srv:/bin/false\n";
        let group = "root:x:0:\nweb:x:102:\nlogs:x:7:other,web\n";
        let Identity { uid, gid, groups, home } = Account::new(image_user, &security).resolve(passwd, group)?;
        Ok((uid, gid, groups, home))
    }

    #[test]
    fn the_image_names_its_user_and_group_by_name_or_number() {
        let of = |user| resolve(user, Security::default()).unwrap();
        assert_eq!(of(""), (0, 0, vec![0], "/root".into()));
        assert_eq!(of("web"), (101, 102, vec![7, 102], "/srv".into()));
        assert_eq!(of("101:logs"), (101, 7, vec![7], "/srv".into()));
        assert_eq!(of("5000"), (5000, 0, vec![0], "/".into()));
    }

    #[test]
    fn the_pod_overrides_the_image() {
        let user = Security { user: Some(0), supplemental_groups: vec![9], ..Security::default() };
        assert_eq!(resolve("web:logs", user).unwrap(), (0, 0, vec![0, 9], "/root".into()));
        let group = Security { group: Some(3), ..Security::default() };
        assert_eq!(resolve("web", group).unwrap(), (101, 3, vec![3, 7], "/srv".into()));
        let strict = Security { strict_groups: true, supplemental_groups: vec![9], ..Security::default() };
        assert_eq!(resolve("web", strict).unwrap().2, [9, 102]);
    }

    #[test]
    fn an_unknown_name_is_an_error_and_never_root() {
        for user in ["nobody", "web:nogroup", "4294967295", "-1"] {
            assert!(resolve(user, Security::default()).unwrap_err().to_string().contains("in the image's"), "{user}");
        }
    }
}
