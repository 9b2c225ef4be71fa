//! The forms in which a host passes lists, strings and the types that hold them.

use super::guest;
use wager::component::Linker;
use wager::{Engine, Result, Store};

macro_rules! library {
    ($name:ident, $($ownership:tt)*) => {
        mod $name {
            wager::component::bindgen!({
                inline: "
                    package test:ownership;

                    world library {
                        record query { words: list<string> }
                        record book { title: string }
                        // No function uses these two.
                        record saved { query: query, book: book }
                        record tally { counts: map<u8, u8> }

                        export count: func(query: query, more: list<list<string>>) -> u32;
                        export echo: func(book: book) -> book;
                    }
                ",
                ownership: $($ownership)*,
            });
        }
    };
}

library!(owning, Owning);
library!(borrowing, Borrowing { duplicate_if_necessary: false });
library!(duplicating, Borrowing { duplicate_if_necessary: true });

const LIBRARY: &str = r#"
    (type $q (record (field "words" (list string))))
    (import "query" (type $query (eq $q)))
    (type $b (record (field "title" string)))
    (import "book" (type $book (eq $b)))
    (core module $main
      (import "" "memory" (memory 1))
      ;; The words of the query, and those of the first list after it.
      (func (export "count") (param i32 i32 i32 i32) (result i32)
        (i32.add (local.get 1) (i32.load offset=4 (local.get 2))))
      (func (export "echo") (param i32 i32) (result i32)
        (i32.store (i32.const 0) (local.get 0))
        (i32.store (i32.const 4) (local.get 1))
        (i32.const 0)))
    (core instance $main (instantiate $main (with "" (instance $allocator))))
    (func (export "count") (param "query" $query) (param "more" (list (list string))) (result u32)
      (canon lift (core func $main "count") (memory $memory) (realloc $realloc)))
    (func (export "echo") (param "book" $book) (result $book)
      (canon lift (core func $main "echo") (memory $memory) (realloc $realloc)))"#;

#[test]
fn each_ownership_has_its_own_types() -> Result<()> {
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let instance = Linker::new(&engine).instantiate(&mut store, &guest(&engine, LIBRARY)?)?;
    let text = String::from("short-lived");

    let library = owning::Library::new(&mut store, &instance)?;
    let query = owning::Query { words: vec![text.clone()] };
    assert_eq!(library.call_count(&mut store, &query, &[vec![text.clone(), text.clone()]])?, 3);
    assert_eq!(library.call_echo(&mut store, &owning::Book { title: text.clone() })?.title, text);

    let library = borrowing::Library::new(&mut store, &instance)?;
    let book = borrowing::Book { title: text.clone() };
    let saved = borrowing::Saved { query: borrowing::Query { words: &[&text] }, book: &book };
    assert_eq!(library.call_count(&mut store, saved.query, &[&[&text, "two"]])?, 3);
    assert_eq!(library.call_echo(&mut store, saved.book)?.title, text);

    let library = duplicating::Library::new(&mut store, &instance)?;
    let book: duplicating::BookResult = library.call_echo(&mut store, duplicating::BookParam { title: &text })?;
    assert_eq!(book.title, text);
    Ok(())
}
