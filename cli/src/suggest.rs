//! What a user may have meant, by a command or a key that there is not.

/// The measure and the bound with which clap suggests options.
const LEAST_LIKENESS: f64 = 0.7;

pub fn nearest<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // In a short word, one slip is enough to fall below the bound.
    let likeness = |name: &str| if strsim::osa_distance(word, name) <= 1 { 1.0 } else { strsim::jaro(word, name) };
    let near = names.map(|name| (likeness(name), name)).filter(|&(likeness, _)| likeness > LEAST_LIKENESS);
    near.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
