//! Finds, among a program's functions, those that a cluster is known to run.
//!
//! A symbol ends in a hash that tells the instances of a generic function apart, but that hash changes with the
//! compiler and the dependencies. A function whose hash is not found is known by the rest of its symbol, and by its size.

use std::collections::HashMap;

struct Function<'a> {
    symbol: &'a str,
    size: u32,
    instance: u32,
}

/// `hot` has a line for each function that ran: the CRC-32 of its name, its size, and the CRC-32 of its name with the
/// hash, all in hexadecimal. `symbols` is the output of `nm --print-size`. Returns those functions' symbols, in order.
pub fn of<'a>(hot: &str, symbols: &'a str) -> Vec<&'a str> {
    let mut namesakes: HashMap<u32, Vec<Function>> = HashMap::new();
    for line in symbols.lines() {
        if let [_address, size, "t" | "T" | "w" | "W", symbol] = Vec::from_iter(line.split(' '))[..] {
            let functions = namesakes.entry(crc32fast::hash(name(symbol).as_bytes())).or_default();
            let instance = crc32fast::hash(instance(symbol).as_bytes());
            functions.extend(hexadecimal(size).map(|size| Function { symbol, size, instance }));
        }
    }
    let find = |line: &str| {
        let [name, size, exact] = Vec::from_iter(line.split(' ').filter_map(hexadecimal))[..] else { return None };
        let functions = namesakes.get(&name)?;
        let distance = move |it: &Function| if it.instance == exact { None } else { Some(it.size.abs_diff(size)) };
        let nearest = functions.iter().map(distance).min()?;
        Some(functions.iter().filter(move |it| distance(it) == nearest).map(|it| it.symbol))
    };
    hot.lines().filter_map(find).flatten().collect()
}

/// `_ZN4core3fmt5write17h0123456789abcdefE.llvm.42` is `_ZN4core3fmt5write`.
fn name(symbol: &str) -> &str {
    let symbol = instance(symbol);
    let hashed = symbol.rsplit_once("17h").filter(|(_, hash)| hash.len() == 17 && hash.ends_with('E'));
    hashed.map_or(symbol, |(name, _)| name)
}

fn instance(symbol: &str) -> &str {
    symbol.split_once(".llvm.").map_or(symbol, |(before, _)| before)
}

fn hexadecimal(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_function_is_found_by_its_hash_or_else_by_the_nearest_size() {
        let symbols = "\
1000 0040 t _ZN3get17h000000000000000aE
2000 0200 t _ZN3get17h000000000000000bE.llvm.7
3000 0010 T malloc
4000 0010 T free
5000 0010 r gone";
        let crc = |text: &str| crc32fast::hash(text.as_bytes());
        let line = |name, size: u32, hash| format!("{:x} {size:x} {:x}\n", crc(name), crc(&format!("{name}{hash}")));
        let exact = line("_ZN3get", 0x200, "17h000000000000000aE");
        assert_eq!(super::of(&exact, symbols), ["_ZN3get17h000000000000000aE"]);
        let hot = [line("malloc", 0x10, ""), line("gone", 0x10, ""), line("_ZN3get", 0x1f0, "17hother")].concat();
        assert_eq!(super::of(&hot, symbols), ["malloc", "_ZN3get17h000000000000000bE.llvm.7"]);
    }
}
