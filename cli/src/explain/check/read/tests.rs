//! What is expected here is what kubectl makes of the same text.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{documents, files};
use crate::explain::check::fixture::{self, App, SOUND};

/// Each document, or the line at which it is broken.
fn read(text: impl AsRef<[u8]>) -> Vec<Result<Value, usize>> {
    documents(text.as_ref())
        .into_iter()
        .map(|it| it.map(|node| node.to_value()).map_err(|broken| broken.line))
        .collect()
}

#[test]
fn scalars_are_those_of_yaml_1_1() {
    let text = "[y, ON, Off, oN, ~, 0644, 0o17, 089, -0x1F, 0b11, 1_000, 1e3, 1.10, .5, 1:30, 2001-01-01, 1e999, \
                '1', !!str 12, !!int '12', !own 12, !!binary aGk=, +, -inf]";
    let expected = json!([
        true,
        true,
        false,
        "oN",
        null,
        420,
        15,
        89,
        -31,
        3,
        1000,
        1000,
        1.1,
        0.5,
        "1:30",
        "2001-01-01",
        "1e999",
        "1",
        "12",
        12,
        "12",
        "hi",
        "+",
        "-inf"
    ]);
    assert_eq!(read(text), [Ok(expected)]);
    assert_eq!(read("010: a\nyes: b"), [Ok(json!({"8": "a", "true": "b"}))]);
    assert_eq!(read("a: 1\nb: .inf"), [Err(2)]);
}

#[test]
fn a_merge_overrides_earlier_keys_and_yields_to_later_ones() {
    let text = "a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nx: {q: 0, <<: [*a, *b], r: 5}\nz: {'<<': 1}";
    let document = documents(text.as_bytes()).remove(0).unwrap();
    assert_eq!(document.to_value()["x"], json!({"p": 1, "q": 1, "r": 5}));
    assert_eq!(document.to_value()["z"], json!({"<<": 1}));
    assert_eq!(Vec::from_iter(document.repeats().iter().map(|it| it.key.as_str())), ["q"]);
    assert_eq!(document.line_of("x.p"), 1);
}

#[test]
fn every_way_of_saving_gives_the_same_objects_on_the_same_lines() {
    let crlf = SOUND.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for bytes in
        [crlf.clone().into_bytes(), marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        assert_eq!(read(&bytes), read(SOUND));
        assert_eq!(documents(&bytes)[1].as_ref().unwrap().line_of("spec.ports[0].port"), 46);
    }
    assert_eq!(read(b"# caf\xe9\na: 1"), [Ok(json!({"a": 1}))]);
}

#[test]
fn empty_documents_are_skipped_and_a_broken_one_hides_no_other() {
    let text = "---\n# nothing\n--- # here\nnull\n---\na: &a 1\n---\nb: *a\n---\nc:\n\td: 1\n---\n\u{feff}e: 1\n---";
    assert_eq!(read(text), [Ok(json!({"a": 1})), Err(8), Err(11), Ok(json!({"e": 1}))]);
    assert_eq!(read("a: 1\n...\nb: 2\n"), [Err(3)]);
    assert_eq!(read("a: 1\n--- b\n"), [Ok(json!({"a": 1})), Err(2)]);
    assert_eq!(
        [read("a: 1\nb: {{ .Values.b }}"), read("a: 1\n\x1a"), read("a:\n  &a [*a]")],
        [[Err(2)], [Err(2)], [Err(2)]]
    );
}

#[test]
fn a_cause_that_cannot_be_seen_is_named() {
    let why = |text: &str| documents(text.as_bytes()).pop().unwrap().unwrap_err().why;
    assert!(why("---\na:\u{a0}1\nb: 2").ends_with("line 2 has a non-breaking space"));
    assert!(why("a: 1\r---\rb: 2\r").ends_with("the lines end in CR alone, and need LF"));
    assert!(why("a\0:\0").contains("UTF-16 without a byte-order mark"));
}

#[test]
fn json_comes_alone_in_a_stream_or_between_dashes() {
    let both = [Ok(json!({"a": 3})), Ok(json!({"b": "😀"}))];
    assert_eq!(read(r#" {"a": 3.0}{"b": "\ud83d\ude00"} "#), both);
    assert_eq!(read("{\"a\": 3}\n---\n{b: 😀}"), both);
    assert_eq!(read("{\"a\": 3}\n{\n\"b\" 1}"), [Ok(json!({"a": 3})), Err(3)]);
    let document = documents(b"{\n\t\"a\": [\n\t\t1,\n\t\t2\n\t],\n\t\"b\":\n\t\t{}\n}").remove(0).unwrap();
    assert_eq!(["", "a", "a[1]", "b.c"].map(|path| document.line_of(path)), [1, 2, 4, 6]);
}

#[test]
fn a_path_leads_to_its_field_or_to_the_nearest_parent() {
    let document = documents(b"a:\n  b.c/d: 1\n  b:\n    - x\n    - e: 2\n      f: 3\n").remove(0).unwrap();
    let paths = ["a.b.c/d", "a[b.c/d]", "a.b[1].f", "a.b[1].g.h", "a.b[7]", "z"];
    assert_eq!(paths.map(|path| document.line_of(path)), [2, 2, 6, 5, 3, 1]);
}

#[test]
fn what_is_beyond_a_limit_is_refused() {
    let why = |text: String| documents(text.as_bytes()).pop().unwrap().unwrap_err().why;
    let bomb = (0..40).map(|level| format!("a{}: &a{} [*a{level}, *a{level}]\n", level + 1, level + 1));
    assert!(why(format!("a0: &a0 x\n{}---\nb: 1", bomb.collect::<String>())).contains("with its aliases expanded"));
    let chain = (0..200).map(|level| format!("a{}: &a{} [*a{level}]\n", level + 1, level + 1));
    assert!(why(format!("a0: &a0 x\n{}", chain.collect::<String>())).contains("100 levels"));
    assert!(why("- ".repeat(5000)).contains("100 levels"));
    assert!(why("[".repeat(5000)).contains("100 levels"));
    assert!(why("{}".repeat(100_001) + "!").contains("100000 documents"));
    let repeats = format!("a: &a {{{}}}\nb: [{}]", "k: 1,".repeat(2000), "*a,".repeat(2000));
    assert!(why(repeats).contains("with its aliases expanded"));
    assert!(why("{\"a\":".repeat(5000)).contains("100 levels"));
    assert!(read(format!("{}{}", "[".repeat(100), "]".repeat(100)))[0].is_ok());
}

#[test]
fn a_folder_gives_each_manifest_once_and_nothing_in_it_can_block() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for name in ["sub", ".git"] {
        std::fs::create_dir(path(name)).unwrap();
    }
    for name in ["b.yml", "sub/a.json", "README.md", ".git/c.yaml"] {
        std::fs::write(path(name), "a: 1").unwrap();
    }
    for (link, target) in [("sub/up", ".."), ("loop.yaml", "loop.yaml"), ("same.yaml", "b.yml")] {
        std::os::unix::fs::symlink(target, path(link)).unwrap();
    }
    rustix::fs::mkfifoat(rustix::fs::CWD, path("pipe.yaml"), rustix::fs::Mode::RWXU).unwrap();
    std::fs::File::create(path("huge.yaml")).unwrap().set_len(1 << 30).unwrap();

    let sources = files::find(&[folder.path().to_owned(), path("b.yml")]).unwrap();
    let outcomes = sources.iter().map(|it| (it.path.file_name().unwrap().to_str().unwrap(), it.read().is_ok()));
    let expected =
        [("b.yml", true), ("huge.yaml", false), ("loop.yaml", false), ("pipe.yaml", false), ("a.json", true)];
    assert_eq!(Vec::from_iter(outcomes), expected);
    assert!(files::find(&[path("absent")]).is_err());
}

#[test]
fn whatever_is_mangled_every_finding_is_on_a_line_of_the_file() {
    let mut dice = StdRng::seed_from_u64(1);
    let scraps =
        ["-1", "0", "2147483647", "9e18", "[]", "{}", "~", "''", "é", "[~]", "*a", "&a", "\"", "100%", "\n---\n"];
    for original in [SOUND.to_owned(), App::sound().text()].iter().cycle().take(300) {
        let mut words: Vec<_> = original.split_inclusive([' ', '\n', ',', '}']).map(str::to_owned).collect();
        for _ in 0..dice.random_range(1..4) {
            let (at, scrap) = (dice.random_range(0..words.len()), scraps[dice.random_range(0..scraps.len())]);
            let end = words[at].pop().unwrap_or(' ');
            words[at] = format!("{scrap}{end}");
        }
        let text = words.concat();
        for entry in fixture::report(&text).findings {
            assert!((1..=text.lines().count() + 1).contains(&entry.line.unwrap()), "{}\n{text}", entry.message);
        }
    }
}
