//! Finds, among a program's functions, those that a cluster is known to run.
//!
//! A symbol ends in a hash that tells the instances of a generic function apart, but that hash changes with the
//! compiler, the features and the crate's source. So a function is known by the rest of its symbol, and by its size.

use std::collections::HashMap;

/// `hot` has a line for each function that ran: the CRC-32 of its name and its size, both in hexadecimal. `symbols` is
/// the output of `nm --print-size`. Returns the symbols of those functions, in the order of `hot`.
pub fn of<'a>(hot: &str, symbols: &'a str) -> Vec<&'a str> {
    let mut namesakes: HashMap<u32, Vec<(u32, &str)>> = HashMap::new();
    for line in symbols.lines() {
        if let [_address, size, "t" | "T" | "w" | "W", symbol] = Vec::from_iter(line.split(' '))[..] {
            let functions = namesakes.entry(crc32fast::hash(name(symbol).as_bytes())).or_default();
            functions.extend(hexadecimal(size).map(|size| (size, symbol)));
        }
    }
    let find = |line: &str| {
        let (name, wanted) = line.split_once(' ')?;
        let (functions, wanted) = (namesakes.get(&hexadecimal(name)?)?, hexadecimal(wanted)?);
        // The nearest size, so that a function keeps its place when it is edited.
        let (nearest, _) = functions.iter().min_by_key(|(size, _)| size.abs_diff(wanted))?;
        Some(functions.iter().filter(move |(size, _)| size == nearest).map(|(_, symbol)| *symbol))
    };
    hot.lines().filter_map(find).flatten().collect()
}

/// `_ZN4core3fmt5write17h0123456789abcdefE.llvm.42` is `_ZN4core3fmt5write`.
fn name(symbol: &str) -> &str {
    let symbol = symbol.split_once(".llvm.").map_or(symbol, |(before, _)| before);
    let hashed = symbol.rsplit_once("17h").filter(|(_, hash)| hash.len() == 17 && hash.ends_with('E'));
    hashed.map_or(symbol, |(name, _)| name)
}

fn hexadecimal(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_function_is_found_by_its_name_and_the_nearest_size() {
        let symbols = "\
1000 0040 t _ZN3get17h000000000000000aE
2000 0200 t _ZN3get17h000000000000000bE.llvm.7
3000 0010 T malloc
4000 0010 T free
5000 0010 r gone";
        let line = |name: &str, size: u32| format!("{:x} {size:x}\n", crc32fast::hash(name.as_bytes()));
        let hot = [line("malloc", 0x10), line("gone", 0x10), line("_ZN3get", 0x1f0)].concat();
        assert_eq!(super::of(&hot, symbols), ["malloc", "_ZN3get17h000000000000000bE.llvm.7"]);
    }
}
