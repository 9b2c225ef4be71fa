//! `async func`, the flags `store` and `ignore_wit`, and the types that came with them.

use super::guest;
use crate::components::concurrent::ends::Sink;
use crate::components::concurrent::settle;
use crate::futures::{finish, pause};
use crate::support::{assert_fails, in_each_mode_with};
use std::io::{Error, ErrorKind};
use test::office::desk;
use wager::component::{Access, Accessor, FutureReader, HasSelf, Linker, Resource, StreamReader, bindgen};
use wager::{Result, Store};

bindgen!({
    inline: "
        package test:office;

        interface desk {
            enum refusal { closed }
            resource ticket { redeem: async func() -> result<u32, refusal>; }
            resource stub;
            count: func(store: u8) -> stream<u8>;
            promise: func() -> future<string>;
            double: async func(n: u32) -> u32;
        }

        world office {
            use desk.{ticket, stub, refusal};
            import measure: async func(text: string) -> u32;
            export redeem: async func(ticket: borrow<ticket>) -> result<u32, refusal>;
            export count: func(n: u8) -> stream<u8>;
            export promise: func() -> future<string>;
            export double: async func(n: u32) -> u32;
            export measure: async func(text: string) -> u32;
            export shred: func(ticket: ticket, stub: stub);
            export area: func(sides: list<u32, 2>) -> u32;
        }
    ",
    imports: {
        "test:office/desk.[method]ticket.redeem": trappable | tracing,
        "test:office/desk.[drop]ticket": async | store,
        "test:office/desk.[drop]stub": store,
        "test:office/desk.count": store | trappable,
        "test:office/desk.promise": async | store | trappable,
        "test:office/desk.double": ignore_wit,
    },
    exports: { "double": ignore_wit | async, "promise": async | store | tracing, default: async },
    trappable_error_type: { "test:office/desk.refusal" => Error },
});

/// What has been dropped.
#[derive(Default)]
struct Desk(Vec<u32>);

impl OfficeImports for Desk {}
impl desk::HostTicket for Desk {}
impl desk::HostStub for Desk {}

impl desk::Host for Desk {
    fn double(&mut self, n: u32) -> u32 {
        2 * n
    }

    fn convert_refusal(&mut self, error: Error) -> Result<Refusal> {
        if error.kind() == ErrorKind::NotFound { Ok(Refusal::Closed) } else { Err(error.into()) }
    }
}

impl<T> OfficeImportsWithStore<T> for HasSelf<Desk> {
    async fn measure(_: &Accessor<T, Self>, text: String) -> u32 {
        pause().await;
        text.len() as u32
    }
}

impl<T: Send> desk::HostWithStore<T> for HasSelf<Desk> {
    fn count(access: Access<'_, T, Self>, end: u8) -> Result<StreamReader<u8>> {
        StreamReader::new(access, Vec::from_iter(0..end))
    }

    async fn promise(access: Access<'_, T, Self>) -> Result<FutureReader<String>> {
        pause().await;
        FutureReader::new(access, async { Result::<_>::Ok("kept".to_owned()) })
    }
}

impl<T> desk::HostTicketWithStore<T> for HasSelf<Desk> {
    async fn redeem(_: &Accessor<T, Self>, ticket: Resource<Ticket>) -> Result<u32, Error> {
        pause().await;
        match ticket.rep() {
            0 => Err(ErrorKind::NotFound.into()),
            1 => Err(Error::other("forged")),
            worth => Ok(worth),
        }
    }

    async fn drop(accessor: &Accessor<T, Self>, ticket: Resource<Ticket>) -> Result<()> {
        pause().await;
        accessor.with(|mut access| access.get().0.push(ticket.rep()));
        Ok(())
    }
}

impl<T> desk::HostStubWithStore<T> for HasSelf<Desk> {
    fn drop(mut access: Access<'_, T, Self>, stub: Resource<Stub>) -> Result<()> {
        access.get().0.push(stub.rep());
        Ok(())
    }
}

fn with_office(test: impl Fn(&mut Store<Desk>, &Office) -> Result<()>) -> Result<()> {
    in_each_mode_with(
        |config| config.wasm_component_model_fixed_length_lists(true),
        |engine| {
            let mut linker = Linker::new(engine);
            Office::add_to_linker::<_, HasSelf<_>>(&mut linker, |desk| desk)?;
            let mut store = Store::new(engine, Desk::default());
            let component = guest(engine, include_str!("guests/office.wat"))?;
            let office = finish(Office::instantiate_async(&mut store, &component, &linker))?;
            test(&mut store, &office)?;
            store.assert_concurrent_state_empty();
            Ok(())
        },
    )
}

#[test]
fn an_async_func_is_concurrent_unless_its_wit_is_ignored() -> Result<()> {
    with_office(|store, office| {
        let measured = store.run_concurrent(async |accessor| office.call_measure(accessor, "four".to_owned()).await);
        assert_eq!(finish(measured)??, 4);
        assert_eq!(finish(office.call_double(&mut *store, 21))?, 42);
        assert_eq!(finish(office.call_area(store, [6, 7]))?, 42);
        Ok(())
    })
}

#[test]
fn a_concurrent_import_converts_its_errors() -> Result<()> {
    with_office(|store, office| {
        let mut redeem = |rep| {
            finish(store.run_concurrent(async |accessor| office.call_redeem(accessor, Resource::new_borrow(rep)).await))
        };
        assert_eq!(redeem(5)??, Ok(5));
        assert_eq!(redeem(0)??, Err(Refusal::Closed));
        assert_fails(redeem(1), "forged");
        Ok(())
    })
}

#[test]
fn an_import_with_the_store_makes_streams_and_futures() -> Result<()> {
    with_office(|store, office| {
        let (bytes, texts) = (Sink::default(), Sink::default());
        finish(office.call_count(&mut *store, 3))?.pipe(&mut *store, bytes.consumer())?;
        let promise = finish(store.run_concurrent(async |accessor| office.call_promise(accessor).await))??;
        promise.pipe(&mut *store, texts.consumer())?;
        settle(store)?;
        assert_eq!(bytes.items(), [0, 1, 2]);
        assert_eq!(texts.items(), ["kept"]);
        Ok(())
    })
}

#[test]
fn a_concurrent_destructor_ends_in_the_event_loop() -> Result<()> {
    with_office(|store, office| {
        finish(office.call_shred(&mut *store, Resource::new_own(7), Resource::new_own(8)))?;
        assert_eq!(store.data().0, [8]);
        settle(store)?;
        assert_eq!(store.data().0, [8, 7]);
        Ok(())
    })
}

/// The items of a stream are owned, even where all else is borrowed.
mod borrowing {
    use wager::component::{ErrorContext, FutureReader, StreamReader, TypedFunc, bindgen};

    bindgen!({
        inline: "
            package test:borrowing;

            world post {
                record letter { text: string }
                record bag { letters: stream<letter>, done: future }
                record complaint { cause: error-context, names: list<string, 2> }
                record fault { cause: error-context }
                export send: func(bag: bag, complaint: complaint, fault: fault);
            }
        ",
        ownership: Borrowing { duplicate_if_necessary: false },
    });

    #[test]
    fn types_have_the_forms_that_they_can() {
        fn name_of<'a, P, R>(_: impl Fn(&'a Post) -> TypedFunc<P, R>) -> &'static str {
            std::any::type_name::<P>()
        }
        let _ = |letters: StreamReader<Letter>, done: FutureReader<()>| Bag { letters, done };
        let _ = |text: String| Letter { text };
        let _ = |cause: ErrorContext| (Fault { cause: cause.clone() }.clone(), Complaint { cause, names: ["a", "b"] });
        let params = name_of(Post::func_send);
        assert!(params.starts_with("(&") && params.matches('&').count() == 1, "{params}");
    }
}
