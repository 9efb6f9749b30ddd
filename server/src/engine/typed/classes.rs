//! The types by which the compiler checks a computed field's expression. None of this runs.

use std::marker::PhantomData;

use uuid::Uuid;

use crate::schema::{
    Date, Decimal, Timestamp,
    value::existing::{LocalTimestamp, Numeric},
};

/// A part of an expression that is of the class, the entity or the [`Holding`] `C`.
pub struct Of<C>(PhantomData<C>);

impl<C> Clone for Of<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Of<C> {}

pub struct Number;
pub struct Text;
pub struct Holding<T>(PhantomData<T>);

/// An entity has a field or a relation whose name has this hash. A relation to many is declared at its far end, where
/// only a trait can add it to an entity of another crate.
#[diagnostic::on_unimplemented(message = "`{Self}` has no field or relation of this name", label = "unknown name")]
pub trait Has<Member, const NAME: u64> {}

#[diagnostic::on_unimplemented(message = "`{Self}` cannot be part of an expression", label = "has no order")]
pub trait Classed {
    type Class;
}

macro_rules! classes {
    ($($type:ty => $class:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Classed for $type {
            type Class = $class;
        }
    )*};
}

classes! {
    i16 => Number, i32 => Number, i64 => Number, f64 => Number, String => Text, bool => bool, Uuid => Uuid, Date => Date,
    Timestamp => Timestamp, LocalTimestamp => Timestamp, Numeric => Number
}

#[diagnostic::do_not_recommend]
impl<const SCALE: u8> Classed for Decimal<SCALE> {
    type Class = Number;
}

#[diagnostic::on_unimplemented(message = "only numbers and text take `+`")]
pub trait Adds {}
impl Adds for Number {}
impl Adds for Text {}

#[diagnostic::on_unimplemented(message = "only numbers, dates and times take `-`")]
pub trait Subtracts {}
impl Subtracts for Number {}
impl Subtracts for Date {}
impl Subtracts for Timestamp {}

pub fn of<C>() -> Of<C> {
    Of(PhantomData)
}

pub fn member<const NAME: u64, E: Has<M, NAME>, M>(_: Of<E>) -> Of<M> {
    of()
}

pub fn value<T: Classed>(_: Of<Holding<T>>) -> Of<T::Class> {
    of()
}

pub fn constant<T: Classed>(_: &T) -> Of<T::Class> {
    of()
}

pub fn same<C>(_: Of<C>, _: Of<C>) -> Of<C> {
    of()
}

pub fn added<C: Adds>(sum: Of<C>) -> Of<C> {
    sum
}

pub fn subtracted<C: Subtracts>(_: Of<C>) -> Of<Number> {
    of()
}

/// Any part whose class does not matter further.
pub fn giving<C, D>(_: Of<D>) -> Of<C> {
    of()
}
