//! How generated bindings name the part of a store's data that implements them.

use std::marker::PhantomData;

/// Names a view of a store's data that borrows it for some lifetime.
pub trait HasData: 'static {
    /// The view.
    type Data<'a>;
}

/// The [`HasData`] whose view is `&mut T`.
pub struct HasSelf<T: ?Sized>(PhantomData<T>);

impl<T: ?Sized + 'static> HasData for HasSelf<T> {
    type Data<'a> = &'a mut T;
}
