//! Relative updates of a number: `{"add": n}` and `{"multiply": n}`.

use serde_json::Value as Json;

use super::{
    Value,
    decimal::Scaled,
    kind::{Kind, exact},
    unwrap_string,
};
use crate::schema::Result;

/// A change that depends on the present value.
pub enum Relative {
    Add(Json),
    Multiply(Json),
}

impl Relative {
    /// Reads a relative update, or gives `None` where `given` is meant as the value itself.
    pub fn parse(kind: &Kind, given: &Json) -> Option<Result<Self, String>> {
        let given = kind.is_number().then(|| unwrap_string(given))?;
        let members = given.as_object()?;
        Some(match members.iter().next().filter(|_| members.len() == 1) {
            Some((name, amount)) if name == "add" => Ok(Self::Add(amount.clone())),
            Some((name, factor)) if name == "multiply" => Ok(Self::Multiply(factor.clone())),
            _ => Err("Must be a number, {\"add\": n} or {\"multiply\": n}.".into()),
        })
    }

    /// The new value, in its wire form. An exact product is rounded to the field's scale, halves away from zero.
    pub fn apply(&self, kind: &Kind, present: &Value) -> Result<Json, String> {
        let result = match (self, present) {
            (Self::Add(amount), Value::Int(units)) => {
                kind.parse_present(amount)?.as_int().and_then(|amount| units.checked_add(amount)).map(Value::Int)
            }
            (Self::Multiply(factor), Value::Int(units)) => {
                let factor = exact(factor)?.ok_or("The factor must be a number such as 1.1.")?;
                let product = factor.units.checked_mul((*units).into());
                product.and_then(|units| Scaled { units, scale: factor.scale }.rounded(0)).map(Value::Int)
            }
            (Self::Add(operand) | Self::Multiply(operand), Value::Float(number)) => {
                let Value::Float(operand) = kind.parse_present(operand)? else { return Err(kind.expectation()) };
                Some(Value::Float(if matches!(self, Self::Add(_)) { number + operand } else { number * operand }))
            }
            (_, Value::Text(_)) => return Err("Cannot be added to or multiplied here; give the new value.".into()),
            _ => return Err("Has no value to add to or multiply; set one first.".into()),
        };
        result.map(|value| kind.to_json(&value)).ok_or_else(|| "The result is too large for this field.".into())
    }
}
