//! What a misspelled name may have meant.

/// Longer words are no slip of the finger, and would be slow to compare.
const LONGEST: usize = 64;

/// `; did you mean NAME?` if one of `known` is close to `word`, and otherwise nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (word, tolerance) = (word.to_lowercase(), 1 + word.len() / 6);
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    let closest = (word.len() <= LONGEST).then(|| distances.min()).flatten();
    closest
        .filter(|(distance, _)| *distance <= tolerance)
        .map_or_else(String::new, |(_, name)| format!("; did you mean {name}?"))
}
