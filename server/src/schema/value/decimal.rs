//! Exact decimals, held as whole numbers of their smallest unit.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use super::{field_type::FieldType, kind::Kind};
use crate::schema::{Error, Result};

/// The largest count of units: eighteen digits always fit in an `i64`.
const MOST_UNITS: i128 = 999_999_999_999_999_999;

/// A decimal whose scale is known only at run time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaled {
    pub units: i128,
    pub scale: u8,
}

impl Scaled {
    /// Reads plain decimal notation, with no more scale than the digits need.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return None;
        }
        let fraction = fraction.trim_end_matches('0');
        let scale = u8::try_from(fraction.len()).ok().filter(|scale| *scale <= 30)?;
        let units: i128 = format!("0{whole}{fraction}").parse().ok()?;
        Some(Self { units: if text.starts_with('-') { -units } else { units }, scale })
    }

    /// The units at `scale`, refusing to round.
    pub fn exactly(self, scale: u8) -> Result<i64, String> {
        if self.scale > scale {
            return Err(format!("Must have at most {scale} decimal places; round it first."));
        }
        self.rounded(scale).ok_or_else(|| format!("Must have at most {} digits before the point.", 18 - scale))
    }

    /// The units at `scale`, with halves rounded away from zero, or `None` beyond eighteen digits.
    pub fn rounded(self, scale: u8) -> Option<i64> {
        let units = self.divided(1, scale)?.units;
        i64::try_from(units).ok().filter(|_| units.abs() <= MOST_UNITS)
    }

    /// The quotient by a positive `divisor` at `scale`, with halves rounded away from zero.
    pub fn divided(self, divisor: i128, scale: u8) -> Option<Self> {
        let power = |exponent: u8| 10_i128.checked_pow(exponent.into());
        let numerator = self.units.checked_mul(power(scale.saturating_sub(self.scale))?)?;
        let divisor = divisor.checked_mul(power(self.scale.saturating_sub(scale))?)?;
        let units = numerator.checked_add(numerator.signum() * (divisor / 2))?.checked_div(divisor)?;
        Some(Self { units, scale })
    }
}

impl fmt::Display for Scaled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:0width$}", self.units.unsigned_abs(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.units < 0 { "-" } else { "" };
        write!(f, "{sign}{whole}{}{fraction}", if scale == 0 { "" } else { "." })
    }
}

/// An exact decimal with `SCALE` places and at most eighteen digits in all. It travels as a string.
///
/// Sums and differences of one scale, and products with a whole number, are decimals again. Any other product, and any
/// quotient, is [`Unrounded`](crate::Unrounded) until it is rounded. In a call, a result beyond eighteen digits or a
/// division by zero fails the call with 422. Elsewhere it panics.
///
/// ```
/// use onefold::prelude::*;
///
/// let (price, discount) = (dec!(7.75), dec!(0.125));
/// assert_eq!(price * 2, "15.50".parse::<Decimal<2>>()?);
/// let amount: Decimal<2> = (price * 2 * (1 - discount)).round();
/// assert_eq!(amount, dec!(13.56));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal<const SCALE: u8>(i64);

impl<const SCALE: u8> Decimal<SCALE> {
    /// Zero.
    pub const ZERO: Self = Self(0);

    /// The decimal that is `units` of its last place, as its column has it: 199 is 1.99 at scale 2.
    pub const fn from_units(units: i64) -> Self {
        Self(units)
    }

    /// The count of its last place: 1.99 is 199 at scale 2. Its meaning changes with the scale, so do no sums with it.
    pub const fn units(self) -> i64 {
        self.0
    }

    fn within_range(units: i128) -> Option<Self> {
        Scaled { units, scale: SCALE }.rounded(SCALE).map(Self)
    }

    /// The sum, or `None` beyond eighteen digits.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Self::within_range(i128::from(self.0) + i128::from(other.0))
    }

    /// The difference, or `None` beyond eighteen digits.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        Self::within_range(i128::from(self.0) - i128::from(other.0))
    }

    /// The product with a whole number, or `None` beyond eighteen digits.
    pub fn checked_mul(self, factor: impl Into<i64>) -> Option<Self> {
        Self::within_range(i128::from(self.0) * i128::from(factor.into()))
    }
}

impl<const SCALE: u8> fmt::Display for Decimal<SCALE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Scaled { units: self.0.into(), scale: SCALE }.fmt(f)
    }
}

impl<const SCALE: u8> fmt::Debug for Decimal<SCALE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<const SCALE: u8> FromStr for Decimal<SCALE> {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let scaled = Scaled::parse(text).ok_or_else(|| Error::invalid(Self::kind().expectation()))?;
        scaled.exactly(SCALE).map(Self).map_err(Error::invalid)
    }
}

impl<const SCALE: u8> Serialize for Decimal<SCALE> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, const SCALE: u8> Deserialize<'de> for Decimal<SCALE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Self::kind().parse(&serde_json::Value::deserialize(deserializer)?).map_err(D::Error::custom)?;
        Self::from_value(value).ok_or_else(|| D::Error::custom(Self::kind().expectation()))
    }
}

impl<const SCALE: u8> JsonSchema for Decimal<SCALE> {
    fn schema_name() -> Cow<'static, str> {
        format!("Decimal{SCALE}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        Kind::Decimal(SCALE).schema().into()
    }
}

/// A [`Decimal`] with just the places that are written: `dec!(18.00)` is a `Decimal<2>`.
///
/// ```
/// use onefold::prelude::*;
///
/// const VAT: Decimal<3> = dec!(0.195);
/// assert_eq!(dec!(-1_000.50).to_string(), "-1000.50");
/// ```
#[macro_export]
macro_rules! dec {
    ($number:literal) => {
        $crate::Decimal::<{ $crate::__private::decimal_literal(stringify!($number)).1 }>::from_units(
            const { $crate::__private::decimal_literal(stringify!($number)).0 },
        )
    };
}

/// The units and the places of a number as Rust spells it.
pub const fn decimal_literal(text: &str) -> (i64, u8) {
    let (mut rest, mut units, mut places, mut sign) = (text.as_bytes(), 0, None, 1);
    while let [next, later @ ..] = rest {
        match (*next, &mut places) {
            (b'0'..=b'9', places) => {
                units = units * 10 + (*next - b'0') as i128;
                if let Some(places) = places {
                    *places += 1;
                }
            }
            (b'.', None) => places = Some(0),
            (b'-', None) => sign = -1,
            (b'_' | b' ', _) => {}
            _ => panic!("write a plain number, as in dec!(18.00)"),
        }
        assert!(units <= MOST_UNITS && !matches!(places, Some(19..)), "a Decimal has at most eighteen digits");
        rest = later;
    }
    ((sign * units) as i64, if let Some(places) = places { places } else { 0 })
}
