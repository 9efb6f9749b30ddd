//! Numbers as people and spreadsheets write them.

use std::{collections::HashSet, sync::LazyLock};

use iso_currency::Currency;

use crate::schema::Scaled;

/// The codes and symbols of currencies, in lower case. A lone letter is left out, since `5K` is no five kwacha.
static CURRENCIES: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let listed =
        (0..1_000).filter_map(Currency::from_numeric).flat_map(|it| [it.code().to_owned(), it.symbol().symbol]);
    let others = "fr sfr rs lei tl nis rmb euro euros đ руб р грн 元 円 원".split(' ').map(str::to_owned);
    listed.chain(others).map(|name| name.trim_end_matches('.').to_lowercase()).filter(|name| name.len() > 1).collect()
});

fn is_currency(text: &str) -> bool {
    let (name, is_sign) = (text.trim_end_matches('.'), |c: char| "$£¥￥￡＄".contains(c) || ('₠'..='⃀').contains(&c));
    // Such as `US$` and `$CA`.
    let around = name.trim_matches(is_sign);
    let is_marked =
        around.len() < name.len() && around.len() <= 3 && around.bytes().all(|byte| byte.is_ascii_uppercase());
    // These multiply the amount.
    let multiplies = ["K", "M", "B", "G", "T", "MM", "BN", "MN", "MIO", "MRD"].contains(&around);
    !multiplies && (is_marked || CURRENCIES.contains(&name.to_lowercase()))
}

const MINUS: [char; 3] = ['-', '−', '–'];

/// An amount, taken apart.
struct Amount<'a> {
    is_negative: bool,
    digits: &'a str,
    currency: &'a str,
}

fn amount(text: &str) -> Option<Amount<'_>> {
    let is_padding = |c: char| c.is_whitespace() || "\u{200e}\u{200f}".contains(c);
    let is_sign = |c: char| MINUS.contains(&c) || "+()".contains(c);
    let bare = |part| str::trim_matches(part, |c| is_padding(c) || is_sign(c) || c == '?');
    let (Some(first), Some(last)) = (text.find(|c: char| c.is_ascii_digit()), text.rfind(|c: char| c.is_ascii_digit()))
    else {
        // An accounting format shows zero as a dash, beside its currency or else with room for one.
        let (currency, has_dash) = (bare(text), text.matches(MINUS).count() == 1);
        let is_zero = has_dash && if currency.is_empty() { text.ends_with("  ") } else { is_currency(currency) };
        return is_zero.then_some(Amount { is_negative: false, digits: "0", currency });
    };
    // The point of `.5` belongs to the number, and that of `Fr.5` to the currency.
    let has_mark = text[..first]
        .strip_suffix(['.', ','])
        .is_some_and(|rest| !rest.ends_with(|c: char| c.is_alphabetic() || c == '/'));
    let (before, after) = (&text[..first - usize::from(has_mark)], &text[last + 1..]);
    // `5,-`, `5.–` and `5/-` are whole amounts.
    let after = after
        .strip_prefix(['.', ','])
        .or(after.strip_prefix('/').filter(|rest| rest.starts_with('-')))
        .map_or(after, |rest| rest.trim_start_matches(MINUS));
    let signs: String = before.chars().chain(after.chars()).filter(|c| is_sign(*c) && *c != '+').collect();
    let currency = match (bare(before), bare(after)) {
        ("", "") => "",
        ("R", "") => "R",
        (one, "") | ("", one) if is_currency(one) => one,
        (one, other) if is_currency(one) && is_currency(other) => other,
        _ => return None,
    };
    let is_negative = signs == "()" || (signs.starts_with(MINUS) && signs.chars().count() == 1);
    (is_negative || signs.is_empty()).then_some(Amount { is_negative, digits: &text[before.len()..=last], currency })
}

/// The code or the symbol beside a number.
pub fn currency(text: &str) -> Option<&str> {
    amount(text).map(|amount| amount.currency).filter(|currency| !currency.is_empty())
}

/// The number in plain notation if its decimal mark is a point, and if it is a comma.
pub fn readings(text: &str) -> [Option<String>; 2] {
    let Some(Amount { is_negative, digits, .. }) = amount(text) else { return [None, None] };
    let (digits, exponent) = digits.split_at(digits.find(['e', 'E']).unwrap_or(digits.len()));
    let sign = if is_negative { "-" } else { "" };
    [('.', ','), (',', '.')].map(|(mark, other)| {
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let groups: Vec<_> = whole.split(|c: char| c == other || c.is_whitespace() || "'’".contains(c)).collect();
        let is_grouped = match groups.as_slice() {
            // India groups by two, above the thousands.
            [first, middle @ .., last] => {
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && last.len() == 3
                    && middle.iter().all(|group| matches!(group.len(), 2 | 3))
            }
            _ => true,
        };
        let whole = groups.concat();
        let is_digits =
            whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        (is_grouped && is_digits)
            .then(|| format!("{sign}{whole}{}{fraction}{exponent}", if fraction.is_empty() { "" } else { "." }))
    })
}

/// A workbook's number as the workbook shows it: fifteen digits, without the noise that sums of floats leave.
pub fn as_shown(number: f64) -> String {
    format!("{number:.14e}").parse::<f64>().unwrap_or(number).to_string()
}

/// The number at `scale`, where its further digits are only what arithmetic on floats leaves: `3.3000000000000003`.
pub fn without_noise(number: &str, scale: u8) -> Option<String> {
    let float: f64 = number.parse().ok()?;
    let exact =
        Scaled::parse(number).or_else(|| Scaled::parse(&format!("{float:.30}"))).filter(|it| it.scale > scale)?;
    let rounded = exact.divided(1, scale)?;
    let last_place = 10_f64.powi(-i32::from(scale));
    let gap = (float - rounded.units as f64 * last_place).abs();
    // A float has sixteen digits, and a difference of two may have lost some.
    let has_all_digits = exact.units.abs() >= 10_i128.pow(12);
    let is_noise =
        has_all_digits && gap <= (float.abs() * 1e-15).max(last_place * 1e-6) && float.abs() < last_place * 1e13;
    is_noise.then(|| rounded.to_string())
}

/// The number at `scale`, where that is what its cell shows.
pub fn rounded_as(shown: &str, number: f64, scale: u8) -> Option<String> {
    let rounded = Scaled::parse(&as_shown(number))?.divided(1, scale)?;
    let (bare, percent) = shown.trim().strip_suffix('%').map_or((shown, 1), |bare| (bare, 100));
    let mut readings = readings(bare).into_iter().filter_map(|reading| Scaled::parse(&reading?));
    let is_same = |it: Scaled| it.scale <= scale && it.divided(percent, scale) == Some(rounded);
    readings.any(is_same).then(|| rounded.to_string())
}
