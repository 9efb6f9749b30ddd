//! Arithmetic on decimals, in which no digit goes without a rounding that the author has written.

use std::{fmt, iter::Sum, ops};

use rust_decimal::RoundingStrategy;

use crate::schema::{Decimal, Error, Scaled};

const TOO_LARGE: &str = "A result has more than eighteen digits.";
const BY_ZERO: &str = "A number is divided by zero.";

/// An operator has no way to give an error, so it panics with a message by which the call knows it.
fn or_fail<T>(result: Option<T>, why: &'static str) -> T {
    result.unwrap_or_else(|| std::panic::panic_any(why))
}

impl Error {
    /// The error that a panic stands for, where decimal arithmetic has raised it.
    pub(crate) fn of_arithmetic(panic: &(dyn std::any::Any + Send)) -> Option<Self> {
        panic.downcast_ref::<&str>().filter(|why| [TOO_LARGE, BY_ZERO].contains(why)).map(|why| Self::invalid(*why))
    }
}

/// A product or a quotient of decimals, with up to 28 digits. To store it, round it to a [`Decimal`].
///
/// ```
/// use onefold::prelude::*;
///
/// let lines = [(dec!(9.99), dec!(0.19)), (dec!(4.50), dec!(0.07))];
/// let tax: Unrounded = lines.iter().map(|(price, rate)| *price * *rate).sum();
/// assert_eq!(tax.round(), dec!(2.21));
/// assert_eq!((dec!(10.00) / 3).round_up::<2>(), dec!(3.34));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[must_use = "round it to get a Decimal"]
pub struct Unrounded(rust_decimal::Decimal);

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be reckoned with a decimal",
    label = "not an exact number",
    note = "use a whole number, another Decimal, or a literal such as dec!(1.19)"
)]
pub trait Exact {
    fn exact(self) -> rust_decimal::Decimal;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be reckoned with a decimal",
    label = "not an exact number",
    note = "use a whole number, another Decimal, or a literal such as dec!(1.19)"
)]
pub trait Whole: Exact {}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Whole for $type {}

        #[diagnostic::do_not_recommend]
        impl Exact for $type {
            fn exact(self) -> rust_decimal::Decimal { self.into() }
        }
    )*};
}
whole_numbers!(i8, i16, i32, i64, u8, u16, u32, u64, usize);

impl<const SCALE: u8> Exact for Decimal<SCALE> {
    fn exact(self) -> rust_decimal::Decimal {
        rust_decimal::Decimal::new(self.units(), SCALE.into())
    }
}

impl Exact for Unrounded {
    fn exact(self) -> rust_decimal::Decimal {
        self.0
    }
}

impl Unrounded {
    fn rounded<const SCALE: u8>(self, how: RoundingStrategy) -> Decimal<SCALE> {
        let rounded = self.0.round_dp_with_strategy(SCALE.into(), how);
        let units = Scaled { units: rounded.mantissa(), scale: rounded.scale() as u8 }.rounded(SCALE);
        Decimal::from_units(or_fail(units, TOO_LARGE))
    }
}

macro_rules! roundings {
    ($($(#[$doc:meta])* $name:ident = $how:ident,)*) => {
        impl Unrounded {$(
            $(#[$doc])*
            pub fn $name<const SCALE: u8>(self) -> Decimal<SCALE> {
                self.rounded(RoundingStrategy::$how)
            }
        )*}

        impl<const OWN: u8> Decimal<OWN> {$(
            $(#[$doc])*
            pub fn $name<const SCALE: u8>(self) -> Decimal<SCALE> {
                Unrounded::from(self).$name()
            }
        )*}
    };
}
roundings! {
    /// The nearest number with `SCALE` places. Halves go away from zero, as in computed fields.
    round = MidpointAwayFromZero,
    /// The nearest number with `SCALE` places. Halves go to the even neighbour.
    round_even = MidpointNearestEven,
    /// The number with `SCALE` places that is next towards zero.
    round_down = ToZero,
    /// The number with `SCALE` places that is next away from zero.
    round_up = AwayFromZero,
}

impl<const SCALE: u8> Decimal<SCALE> {
    /// The same without its sign.
    #[must_use]
    pub fn abs(self) -> Self {
        Self::from_units(self.units().abs())
    }
}

impl<const SCALE: u8> From<Decimal<SCALE>> for Unrounded {
    fn from(number: Decimal<SCALE>) -> Self {
        Self(number.exact())
    }
}

impl<const SCALE: u8, N: Whole> From<N> for Decimal<SCALE> {
    fn from(number: N) -> Self {
        Unrounded(number.exact()).round()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $checked:ident),*) => {$(
        impl<N: Exact> ops::$trait<N> for Unrounded {
            type Output = Self;

            fn $method(self, other: N) -> Self {
                let other = other.exact();
                Self(or_fail(self.0.$checked(other), if other.is_zero() { BY_ZERO } else { TOO_LARGE }))
            }
        }
    )*};
}
operators!(Add add checked_add, Sub sub checked_sub, Mul mul checked_mul, Div div checked_div);

/// `left OP right`, by way of [`Unrounded`].
macro_rules! mixed {
    ($([$($generics:tt)*] $left:ty, $trait:ident $method:ident, $right:ty => $output:ty $(, $round:ident)?;)*) => {$(
        impl<const SCALE: u8, $($generics)*> ops::$trait<$right> for $left {
            type Output = $output;

            fn $method(self, other: $right) -> $output {
                ops::$trait::$method(Unrounded(self.exact()), other)$(.$round())?
            }
        }
    )*};
}
mixed! {
    [] Decimal<SCALE>, Add add, Self => Self, round;
    [] Decimal<SCALE>, Sub sub, Self => Self, round;
    [] Decimal<SCALE>, Add add, Unrounded => Unrounded;
    [] Decimal<SCALE>, Sub sub, Unrounded => Unrounded;
    [] Decimal<SCALE>, Mul mul, Unrounded => Unrounded;
    [const OTHER: u8] Decimal<SCALE>, Mul mul, Decimal<OTHER> => Unrounded;
    [N: Exact] Decimal<SCALE>, Div div, N => Unrounded;
    // One type of whole number on the left, so that a literal there needs no suffix.
    [] i64, Add add, Decimal<SCALE> => Decimal<SCALE>, round;
    [] i64, Sub sub, Decimal<SCALE> => Decimal<SCALE>, round;
    [] i16, Mul mul, Decimal<SCALE> => Decimal<SCALE>, round;
    [] i32, Mul mul, Decimal<SCALE> => Decimal<SCALE>, round;
    [] i64, Mul mul, Decimal<SCALE> => Decimal<SCALE>, round;
    [N: Whole] Decimal<SCALE>, Mul mul, N => Self, round;
}

macro_rules! whole_and_unrounded {
    ($($trait:ident $method:ident),*) => {$(
        impl ops::$trait<Unrounded> for i64 {
            type Output = Unrounded;

            fn $method(self, other: Unrounded) -> Unrounded {
                ops::$trait::$method(Unrounded(self.exact()), other)
            }
        }
    )*};
}
whole_and_unrounded!(Add add, Sub sub, Mul mul);

impl<const SCALE: u8> ops::AddAssign for Decimal<SCALE> {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<const SCALE: u8> ops::SubAssign for Decimal<SCALE> {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl<N: Exact> ops::AddAssign<N> for Unrounded {
    fn add_assign(&mut self, other: N) {
        *self = *self + other;
    }
}

impl<const SCALE: u8> ops::Neg for Decimal<SCALE> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl ops::Neg for Unrounded {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<const SCALE: u8> Sum for Decimal<SCALE> {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

impl<'a, const SCALE: u8> Sum<&'a Self> for Decimal<SCALE> {
    fn sum<I: Iterator<Item = &'a Self>>(amounts: I) -> Self {
        amounts.copied().sum()
    }
}

impl<N: Exact> Sum<N> for Unrounded {
    fn sum<I: Iterator<Item = N>>(amounts: I) -> Self {
        amounts.fold(Self::default(), ops::Add::add)
    }
}

impl fmt::Display for Unrounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
