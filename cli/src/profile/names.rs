//! Fits names and lines into a number of columns. A name from C++ or Rust can be longer than a whole line.

use unicode_width::UnicodeWidthChar;

const ELLIPSIS: &str = "...";

fn width_of(character: char) -> usize {
    character.width().unwrap_or(0)
}

pub fn width(text: &str) -> usize {
    text.chars().map(width_of).sum()
}

/// Keeps the start.
pub fn clip(text: &str, columns: usize) -> String {
    if width(text) <= columns {
        return text.into();
    }
    let mut used = ELLIPSIS.len();
    let fits = |&character: &char| {
        used += width_of(character);
        used <= columns
    };
    text.chars().take_while(fits).chain(ELLIPSIS.chars()).collect()
}

/// Drops the name's parameters and type arguments, and then its outer scopes, until it fits.
pub fn shorten(name: &str, columns: usize) -> String {
    if width(name) <= columns {
        return name.into();
    }
    let bare = without_arguments(name);
    let ends = std::iter::once(&*bare).chain(separators(&bare).map(|(_, end)| &bare[end..]));
    clip(ends.clone().find(|end| width(end) <= columns).or(ends.last()).unwrap_or(&bare), columns)
}

/// The name's last part without its arguments, and the scopes that it is in.
pub fn last_part_first(name: &str) -> (String, String) {
    let bare = without_arguments(name);
    let (start, end) = separators(&bare).last().unwrap_or((0, 0));
    (bare[end..].into(), bare[..start].into())
}

/// Where each `::` starts and ends that lies outside brackets and has a named part after it.
fn separators(name: &str) -> impl Iterator<Item = (usize, usize)> + Clone {
    let mut depth = 0usize;
    name.char_indices().filter_map(move |(start, character)| {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let rest = name[start..].strip_prefix("::").filter(|_| depth == 0)?;
        (!rest.is_empty() && !rest.starts_with('{')).then_some((start, start + 2))
    })
}

/// A bracket that follows a word holds arguments. Others, as in `<T as Trait>::f` and `operator<`, are part of the name.
fn without_arguments(name: &str) -> String {
    let (mut bare, mut depth) = (String::new(), 0);
    for character in name.chars() {
        let follows_word = || bare.ends_with(|last: char| last.is_alphanumeric() || "_)".contains(last));
        match character {
            '<' | '(' if depth > 0 || follows_word() && !bare.ends_with("operator") => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    if depth == 0 { bare.trim_end_matches(" const").into() } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::{clip, last_part_first, shorten};

    #[test]
    fn a_long_name_keeps_what_tells_it_from_others() {
        let method = "llvm::DenseMap<int, std::pair<int, int> >::grow(unsigned int) const";
        assert_eq!(shorten(method, 80), method);
        assert_eq!(shorten(method, 30), "llvm::DenseMap::grow");
        assert_eq!(shorten(method, 17), "DenseMap::grow");
        assert_eq!(shorten("<alloc::Vec<T, A> as Drop>::drop", 30), "<alloc::Vec as Drop>::drop");
        assert_eq!(shorten("Less::operator()(int, int)", 20), "Less::operator()");
        assert_eq!(shorten("sqlite3VdbeRecordCompare", 14), "sqlite3Vdbe...");
        assert_eq!(shorten("<alloc::Vec<T, A> as Drop>::drop", 20), "drop");
        assert_eq!(last_part_first("app::main::{{closure}}"), ("main::{{closure}}".into(), "app".into()));
        assert_eq!(clip("\u{4e00}\u{4e8c}\u{4e09}\u{56db}", 7), "\u{4e00}\u{4e8c}...");
    }
}
