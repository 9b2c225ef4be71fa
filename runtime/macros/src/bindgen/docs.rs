//! Turns WIT's doc comments into Rust's.

use proc_macro2::TokenStream;
use quote::quote;
use wit_parser::Docs;

/// The item's own comment, or else `fallback`, so that `missing_docs` finds nothing.
pub fn doc(docs: &Docs, fallback: &str) -> TokenStream {
    let text = docs.contents.as_deref().filter(|text| !text.trim().is_empty());
    let text = text.map_or_else(|| fallback.to_owned(), without_doctests);
    quote!(#[doc = #text])
}

/// Rustdoc would take a block of code for Rust, and `cargo test` would try to run it.
fn without_doctests(text: &str) -> String {
    let mut lines = Vec::new();
    let mut open_fence = None;
    for line in text.lines() {
        let content = line.trim_start();
        let fence = fence_of(content);
        // Four spaces would begin a block too. Three still continue the item of a list.
        let indent = " ".repeat(line[..line.len() - content.len()].chars().count().min(3));
        lines.push(match (open_fence, fence) {
            (None, None) => format!("{indent}{content}"),
            (None, Some(fence)) => {
                open_fence = Some(fence);
                format!("{indent}{fence}text")
            }
            (Some(open), Some(fence)) if fence.starts_with(open) && fence == content.trim_end() => {
                open_fence = None;
                format!("{indent}{fence}")
            }
            (Some(_), _) => line.to_owned(),
        });
    }
    lines.join("\n")
}

/// The backticks or tildes with which a line opens or closes a block of code.
fn fence_of(line: &str) -> Option<&str> {
    ['`', '~'].into_iter().find_map(|mark| {
        let rest = line.trim_start_matches(mark);
        let fence = &line[..line.len() - rest.len()];
        (fence.len() >= 3 && !rest.contains('`')).then_some(fence)
    })
}

#[cfg(test)]
mod tests {
    use super::without_doctests;

    #[test]
    fn code_in_a_comment_is_not_rust() {
        assert_eq!(without_doctests("Say:\r\n```\r\n    hi\r\n```\r\nDone"), "Say:\n```text\n    hi\n```\nDone");
        assert_eq!(without_doctests("~~~~rust\n```\n~~~~"), "~~~~text\n```\n~~~~");
        assert_eq!(without_doctests("Say:\n\n      hi\n\thi"), "Say:\n\n   hi\n hi");
        assert_eq!(without_doctests("```a``` is inline"), "```a``` is inline");
    }
}
