use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::json;

use super::syntax::MAX_HEIGHT;
use super::{Budget, Error, Outcome, Program, Scope, Type, Value, Variables};

fn run(source: &str) -> Result<Outcome, String> {
    let program = Program::compile(source, &[("it", Type::dynamic())])?;
    let it = json!({"a": {"b": 1}, "none": null, "items": [3, 1, 2], "text": "é".repeat(50_000)});
    let globals = BTreeMap::from([("it", Value::from(&it))]);
    Ok(Scope::new(&globals, &mut Budget::default()).evaluate(&program))
}

/// Each line is an expression that is true.
const TRUTHS: &str = r#"
'a:Z'.matches(r'^[!#-[\]-~]+$') && !isURL('https://a#b') && isURL('https://a/#b') && isURL('https://a?b#c')
!!true && --1 == 1 && 1 + 2 * 3 - 4 / 2 == 5 && 7 % 4 == 3 && -9223372036854775808 < 0 && 0x1F == 31 && 2u * 2u == 4u
1 < 1.5 && 2u > 1 && dyn(1) == 1.0 && 1e3 == 1000.0 && .5 == 0.5
'a\n\x41\u00e9\101' == "a\012AéA" && r'\d' == '\\d' && '''a'b''' == "a'b" && size(b'\xff') == 1 // a comment
(it.missing || true) && !(it.missing && false) && [0, 1].exists(x, 1 / x == 1) && (true ? 1 : 1 / 0) == 1
has(it.a.b) && !has(it.a.c) && 'a' in it && 2 in it.items && it['a']['b'] == 1 && it.items[0] == 3 && it.none == null
it.?missing.b.orValue(4) == 4 && it.?a.b == optional.of(1) && !it.items[?7].hasValue() && it.?a.orValue(1 / 0).b == 1
[?it.?missing, ?it.a.?b] == [1] && {?'k': optional.none()} == {} && it.a.?b.optMap(x, x + 1).value() == 2
it.items.map(x, x > 1, x * 2) == [6, 4] && it.items.filter(x, x < 3) == [1, 2] && it.items.exists_one(x, x == 1)
it.a.all(k, v, k == 'b' && v == 1) && it.items.transformList(i, x, i + x) == [3, 2, 4]
it.a.transformMap(k, v, v + 1) == {'b': 2} && ['x'].transformMapEntry(i, v, {v: i}) == {'x': 0}
it.items.sort() == [1, 2, 3] && it.items.sortBy(x, -x) == [3, 2, 1] && it.items.sum() == 6 && it.items.max() == 3
!it.items.isSorted() && [1, 2, 1].lastIndexOf(1) == 2 && [1, 2, 1].distinct() == [1, 2] && [[1], [2]].flatten() == [1, 2]
lists.range(4).slice(1, 3).reverse() == [2, 1] && sets.contains([1, 2], [2]) && !sets.intersects([1], [2])
size('héé') == 3 && 'héllo'.substring(1, 3) == 'él' && 'héllo'.indexOf('l') == 2 && 'héllo'.lastIndexOf('l', 2) == 2
'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'abc'.split('') == ['a', 'b', 'c'] && 'abc'.split('', 2) == ['a', 'bc']
' A '.trim().lowerAscii() == 'a' && 'aaa'.replace('a', 'b', 2) == 'bba' && ['a', 'b'].join('-') == 'a-b'
'%s has %d%%, %.2f, %x %s'.format(['a', 5, 1.0, 255, ['b']]) == 'a has 5%, 1.00, ff ["b"]' && strings.quote('"') == '"\\""'
'a1'.matches(r'^\w{1,253}$') && !'é'.matches(r'^\w$') && 'a-{'.matches(r'^[\w-.]+{$') && '[]'.matches(r'^[][]+$')
'a1b22'.find('[0-9]+') == '1' && 'a1b22'.findAll('[[:digit:]]+') == ['1', '22']
int('-3') == -3 && int(2.9) == 2 && string(1.5) == '1.5' && bool('True') && string(bytes('é')) == 'é' && uint(1) == 1u
type(it.a.b) == int && type('') == string && type(duration('1s')) == google.protobuf.Duration
duration('1h30m') == duration('5400s') && string(duration('-1.5m')) == '-90s' && duration('90m').getHours() == 1
timestamp('2024-02-28T23:00:00Z') + duration('2h') > timestamp('2024-02-29T00:00:00Z') && timestamp(0).getDayOfWeek() == 4
timestamp(0).getHours('Asia/Tokyo') == 9 && timestamp(0).getFullYear('-00:30') == 1969
quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(1) == quantity('1.5') && !isQuantity('1x')
quantity('2k').asInteger() == 2000 && !quantity('1m').isInteger() && quantity('1500m').asApproximateFloat() == 1.5
url('https://u@[::1]:443/a b?k=1&k=2').getHostname() == '::1' && url('/a b').getEscapedPath() == '/a%20b' && !isURL('a/b')
url('https://a:443?k=1&k=2').getQuery() == {'k': ['1', '2']} && url('https://a:443').getPort() == '443'
cidr('10.0.0.0/8').containsIP(ip('10.1.1.1')) && cidr('10.0.0.1/8').ip() == ip('10.0.0.1') && !isIP('1.2.3')
ip('::1').family() == 6 && string(cidr('10.0.0.1/8').masked()) == '10.0.0.0/8' && ip.isCanonical('::1')
semver('1.10.0').isGreaterThan(semver('1.9.0')) && semver('v2', true).major() == 2 && !isSemver('1')
format.dns1123Label().validate('A').hasValue() && !format.named('uuid').value().validate('').value().all(x, false)
!format.dns1123Subdomain().validate(lists.range(64).map(x, 'a').join()).hasValue()
format.named('dns1123Label') == optional.of(format.dns1123Label()) && !format.dns1123LabelPrefix().validate('a-').hasValue()
format.dns1123Label().validate('a.b').value() == ['must not contain dots']
!format.named('none').hasValue() && format.datetime().validate('2024-01-01T00:00:0éZ').hasValue()
"#;

#[test]
fn the_language_and_its_functions_give_the_documented_results() {
    let wrong = TRUTHS.trim().lines().map(|line| (line, run(line))).filter(|(_, it)| *it != Ok(Ok(Value::Bool(true))));
    assert_eq!(Vec::from_iter(wrong), []);
}

#[test]
fn mistakes_are_found_before_running() {
    let shown = "compilation failed: ERROR: <input>:2:3: found no matching overload for '_+_' applied to '(int, string)'\
                 \n | 1 + 'a'\n | ..^";
    assert_eq!(run("true &&\n1 + 'a'"), Err(shown.to_owned()));
    for (source, why) in [
        ("1 +", "Syntax error: mismatched input '<EOF>'"),
        ("'open", "token recognition error"),
        ("other", "undeclared reference to 'other'"),
        ("it.nothing()", "undeclared reference to 'nothing'"),
        ("Object{}", "undeclared reference to 'Object'"),
        ("[1, 'a']", "expected type 'int' but found 'string'"),
        ("[1, it]", "expected type 'int' but found 'dyn'"),
        ("'a'.b", "type 'string' does not support field selection"),
        ("has(it)", "invalid argument to has() macro"),
        ("1.all(x, true)", "cannot be range of a comprehension"),
        ("'a'.matches('(')", "invalid matches argument"),
        ("9223372036854775808", "invalid int literal"),
    ] {
        assert!(run(source).is_err_and(|error| error.contains(why)), "{source}: {:?}", run(source));
    }
}

#[test]
fn failures_name_their_cause() {
    for (source, why) in [
        ("it.a.c", "no such key: c"),
        ("it.none.c", "no such key: c"),
        ("it.items[3]", "index out of bounds: 3"),
        ("it.a + 1", "no such overload: _+_"),
        ("9223372036854775807 + 1", "integer overflow"),
        ("1 % 0", "modulus by zero"),
        ("'é'.charAt(2)", "index out of range: 2"),
        ("it.items.all(x, 1 / (x - 1) >= 0)", "division by zero"),
        ("'%.99999f'.format([1.0])", "a precision may be at most 100"),
    ] {
        assert_eq!(run(source), Ok(Err(Error::new(why))), "{source}");
    }
}

#[test]
fn the_cost_limit_stops_every_kind_of_growth() {
    let doubled = |start: &str, step: &str| format!("[{start}]{}", format!(".map(x, {step})").repeat(60));
    for source in [
        "lists.range(9223372036854775807)".to_owned(),
        "lists.range(2000).all(a, lists.range(2000).all(b, true)) || true".to_owned(),
        doubled("'a'", "x + x"),
        doubled("[1]", "x + x"),
        doubled("1", "[x, x]") + ".all(x, x == x)",
        doubled("1", "[x, x]") + ".flatten(99)",
        format!("'%s'.format({})", doubled("1", "[x, x]")),
        "it.text.replace('', it.text)".to_owned(),
        "it.text.split('').join(it.text)".to_owned(),
        "(it.text + it.text).matches('(é|a.){200}x')".to_owned(),
        "it.text.findAll('.*x|.')".to_owned(),
    ] {
        assert_eq!(run(&source).map(|outcome| outcome.err()), Ok(Some(Error::TooCostly)), "{source}");
    }
}

/// On half the stack that the server's threads have.
#[test]
fn nothing_is_nested_beyond_the_stack() {
    let test = || {
        let nested = |open: &str, close: &str, times| format!("{}it{}", open.repeat(times), close.repeat(times));
        let forms =
            [("(", ")"), ("[", "]"), ("!", ""), ("", ".a"), ("", "+1"), ("dyn(", ")"), ("{1:", "}"), ("it?1:", "")];
        for (open, close) in forms.into_iter().chain([("it.all(x,", ")"), ("it||it&&it<it+it*(", ")")]) {
            assert!(run(&nested(open, close, 5000)).is_err_and(|why| why.contains("recursion limit")), "{open}{close}");
        }
        for (open, close) in forms.into_iter().chain([("it.items.exists(x,", "||true)")]) {
            assert!(run(&nested(open, close, MAX_HEIGHT / 2 - 2)).is_ok(), "{open}{close}");
        }
        assert!(run(&"true || ".repeat(20_000)).is_err_and(|why| why.contains("size exceeds limit")));
        assert_eq!(run(&("false || ".repeat(5000) + "true")), Ok(Ok(Value::Bool(true))));
        let wrapped = format!("[1]{}", ".map(x, [[[[[[[[x]]]]]]]])".repeat(60));
        assert_eq!(run(&wrapped).map(|outcome| outcome.err()), Ok(Some(Error::new("a value is nested too deeply"))));

        let declared = [("variables", Type::dynamic())];
        let compile = |index: usize| Program::compile(&format!("[1].map(x, variables.v{})", index + 1), &declared);
        let variables: Variables = (0..500).map(|index| (format!("v{index}"), compile(index))).collect();
        let (globals, mut budget) = (BTreeMap::new(), Budget::default());
        let mut scope = Scope::new(&globals, &mut budget);
        scope.variables = Some(&variables);
        assert!(scope.evaluate(&compile(0).unwrap()).unwrap_err().to_string().ends_with("nested too deeply"));
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(test).unwrap().join().unwrap();
}

fn call() -> impl Strategy<Value = String> {
    let forms = include_str!("check/signatures.txt").lines().filter_map(|line| Some(line.split_once('(')?.0));
    let names: Vec<_> = forms.flat_map(|names| names.split('|')).filter(|name| !name.contains(['_', '@'])).collect();
    let values = vec![
        "''",
        "'é%é'",
        "'[\\\\é{'",
        "'1e999'",
        "'99:99'",
        "-1",
        "1",
        "9223372036854775807",
        "0.0/0.0",
        "b'\\xff'",
        "[]",
        "['é', '']",
        "[[1]]",
        "{}",
        "null",
        "it",
        "timestamp(0)",
        "quantity('9E')",
        "ip('::1')",
        "format.date()",
    ];
    let arguments = prop::collection::vec(prop::sample::select(values).prop_map(|it| format!("dyn({it})")), 1..4);
    (prop::sample::select(names), arguments).prop_map(|(name, mut arguments)| {
        let target = if name.starts_with('.') { arguments.remove(0) } else { String::new() };
        format!("{target}{name}({})", arguments.join(", "))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_and_no_argument_causes_a_panic(text in r#"[-a-c0-9é'"\\ ().,?:!{}\[\]+*<=ux\n]{0,12}"#, call in call()) {
        prop_assert!(run(&text).err().is_none_or(|why| why.starts_with("compilation failed: ERROR")));
        prop_assert!(run(&call).err().is_none_or(|why| why.contains("no matching overload")), "{}", call);
    }
}
