//! A script as nested lists, which is all that the reducer knows of its syntax.

use anyhow::{Context, Result, ensure};
use wast::lexer::{Lexer, TokenKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Atom(String),
    List(Vec<Node>),
}

/// The expressions of `text`, without its comments.
pub fn parse(text: &str) -> Result<Vec<Node>> {
    let (mut open, mut current) = (Vec::new(), Vec::new());
    for token in Lexer::new(text).iter(0) {
        let token = token?;
        match token.kind {
            TokenKind::Whitespace | TokenKind::LineComment | TokenKind::BlockComment => {}
            TokenKind::LParen => open.push(std::mem::take(&mut current)),
            TokenKind::RParen => {
                let list = std::mem::replace(&mut current, open.pop().context("a parenthesis closes nothing")?);
                current.push(Node::List(list));
            }
            _ => current.push(Node::Atom(token.src(text).to_owned())),
        }
    }
    ensure!(open.is_empty(), "a parenthesis is not closed");
    Ok(current)
}

/// `text` up to the parenthesis that closes its first.
pub fn first_expression(text: &str) -> &str {
    let mut depth = 0;
    for token in Lexer::new(text).iter(0).map_while(Result::ok) {
        match token.kind {
            TokenKind::LParen => depth += 1,
            TokenKind::RParen if depth == 1 => return &text[..=token.offset],
            TokenKind::RParen => depth -= 1,
            _ => {}
        }
    }
    text
}

pub fn print(nodes: &[Node]) -> String {
    let mut text = String::new();
    for node in nodes {
        node.print(0, &mut text);
        text.push('\n');
    }
    text
}

impl Node {
    /// About how many columns the node takes on one line.
    pub fn width(&self) -> usize {
        match self {
            Self::Atom(atom) => atom.len(),
            Self::List(items) => 1 + items.iter().map(|item| item.width() + 1).sum::<usize>(),
        }
    }

    fn print(&self, indent: usize, text: &mut String) {
        let items = match self {
            Self::Atom(atom) => return text.push_str(atom),
            Self::List(items) => items,
        };
        let first_list = items.iter().position(|item| matches!(item, Self::List(_)));
        let first_broken = first_list.filter(|_| self.width() > 90).unwrap_or(items.len());
        text.push('(');
        for (index, item) in items.iter().enumerate() {
            if index >= first_broken {
                text.push('\n');
                text.push_str(&"  ".repeat(indent + 1));
            } else if index > 0 {
                text.push(' ');
            }
            item.print(indent + 1, text);
        }
        text.push(')');
    }
}
