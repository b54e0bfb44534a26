//! The README and the pages under docs/ lead to each other.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::root;

fn pages(folder: &str) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path().canonicalize().unwrap());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
}

fn anchors(page: &Path) -> Vec<String> {
    let slug = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    fs::read_to_string(page)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(|it| slug(it.trim_start_matches('#')))
        .collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let all = BTreeSet::from_iter(pages("docs").chain(pages("docs/guides")));
    let (mut linked, mut broken) = (BTreeSet::new(), Vec::new());
    for page in all.iter().chain([&root().join("README.md")]) {
        let text = fs::read_to_string(page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            match target.canonicalize() {
                Ok(target) if anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor) => {
                    _ = linked.insert(target)
                }
                _ => broken.push(format!("{}: {link}", page.file_name().unwrap().display())),
            }
        }
    }
    assert_eq!(broken, [""; 0]);
    assert_eq!(all.difference(&linked).next(), None);
}
