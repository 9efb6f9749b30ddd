//! A workbook's number as its cell shows it, for a text field: 2134 in the format `00000` is the code `02134`.

use crate::{modules::transfer::numbers, schema::Scaled};

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// `0`, `#` or `?`.
    Digit(char),
    Point,
    Comma,
    Literal(char),
}

/// One of a format's sections, which semicolons part.
#[derive(Default)]
struct Section {
    parts: Vec<Part>,
    /// Such as `<=9999999`.
    condition: Option<String>,
    is_percent: bool,
}

/// `None` for a format with more to it than digits and literals.
fn sections(code: &str) -> Option<Vec<Section>> {
    let (mut sections, mut letters) = (vec![Section::default()], code.chars());
    while let Some(letter) = letters.next() {
        let section = sections.last_mut()?;
        match letter {
            ';' => sections.push(Section::default()),
            '0' | '#' | '?' => section.parts.push(Part::Digit(letter)),
            '.' if !section.parts.contains(&Part::Point) => section.parts.push(Part::Point),
            ',' => section.parts.push(Part::Comma),
            '"' => section.parts.extend(letters.by_ref().take_while(|letter| *letter != '"').map(Part::Literal)),
            '\\' => section.parts.extend(letters.next().map(Part::Literal)),
            // They pad the cell with the next character.
            '_' | '*' => drop(letters.next()),
            '[' => {
                let inside: String = letters.by_ref().take_while(|letter| *letter != ']').collect();
                let currency = inside.strip_prefix('$').and_then(|rest| rest.split('-').next());
                section.parts.extend(currency.unwrap_or_default().chars().map(Part::Literal));
                section.condition = section.condition.take().or(inside.starts_with(['<', '>', '=']).then_some(inside));
            }
            '/' | '@' | 'a'..='z' | 'A'..='Z' => return None,
            _ => {
                section.is_percent |= letter == '%';
                section.parts.push(Part::Literal(letter));
            }
        }
    }
    Some(sections)
}

fn meets(condition: &str, number: f64) -> bool {
    let (signs, bound) = condition.split_at(condition.find(|sign| !"<>=".contains(sign)).unwrap_or_default());
    let order = bound.parse().ok().and_then(|bound| number.partial_cmp(&bound));
    order.is_some_and(|order| signs.contains(['<', '=', '>'][(order as i8 + 1) as usize]))
}

impl Section {
    fn show(&self, number: f64) -> Option<String> {
        let (whole, fraction) =
            self.parts.split_at(self.parts.iter().position(|part| *part == Part::Point).unwrap_or(self.parts.len()));
        let is_digit = |part: &Part| matches!(part, Part::Digit(_));
        let places = fraction.iter().filter(|part| is_digit(part)).count();
        let scaled = Scaled::parse(&numbers::as_shown(number * if self.is_percent { 100.0 } else { 1.0 }))?;
        let rounded = scaled.divided(1, places.try_into().ok()?)?.to_string();
        let (digits, decimals) = rounded.split_once('.').unwrap_or((&rounded, ""));

        let (first, last) = (whole.iter().position(is_digit), whole.iter().rposition(is_digit));
        let commas: Vec<_> = (0..self.parts.len()).filter(|at| self.parts[*at] == Part::Comma).collect();
        // After the digits, a comma divides by a thousand.
        if commas.iter().any(|at| Some(*at) > last) {
            return None;
        }
        let (mut digits, mut shown, mut count) = (digits.trim_start_matches('0').chars().rev(), Vec::new(), 0);
        for (at, part) in whole.iter().enumerate().rev() {
            let Part::Digit(kind) = part else {
                shown.extend(if let Part::Literal(letter) = part { Some(*letter) } else { None });
                continue;
            };
            let own = digits.next().or((*kind == '0').then_some('0'));
            for digit in own.into_iter().chain(digits.by_ref().take(if Some(at) == first { usize::MAX } else { 0 })) {
                shown.extend((!commas.is_empty() && count > 0 && count % 3 == 0).then_some(','));
                shown.push(digit);
                count += 1;
            }
        }
        let mut decimals = decimals.trim_end_matches('0').chars();
        let rest = fraction.iter().filter_map(|part| match part {
            Part::Digit(kind) => decimals.next().or((*kind == '0').then_some('0')),
            Part::Literal(letter) => Some(*letter),
            _ => Some('.'),
        });
        Some(shown.into_iter().rev().chain(rest).collect::<String>().trim().to_owned())
    }
}

pub fn is_plain(code: &str) -> bool {
    ["", "general", "@"].contains(&code.to_lowercase().as_str())
}

pub fn show(number: f64, code: &str) -> Option<String> {
    let sections = sections(code)?;
    let at = match number {
        _ if sections[0].condition.is_some() => {
            sections.iter().position(|each| each.condition.as_deref().is_none_or(|it| meets(it, number)))?
        }
        ..0.0 if sections.len() > 1 => 1,
        0.0 if sections.len() > 2 => 2,
        _ => 0,
    };
    Some(format!("{}{}", if number < 0.0 && at == 0 { "-" } else { "" }, sections[at].show(number.abs())?))
}

#[test]
fn a_number_is_shown_as_a_spreadsheet_shows_it() {
    let phone = r"[<=9999999]###\-####;\(###\)\ ###\-####";
    for (number, code, shown) in [
        (2134.0, "00000", "02134"),
        (123456.0, "00000", "123456"),
        (21341234.0, r"00000\-0000", "02134-1234"),
        (5551234.0, phone, "555-1234"),
        (6175551234.0, phone, "(617) 555-1234"),
        (7.0, "\"INV-\"000", "INV-007"),
        (1.1, "0.00", "1.10"),
        (2.675, "0.00", "2.68"),
        (-1234567.5, "#,##0.0#", "-1,234,567.5"),
        (-5.0, "0_);[Red](0)", "(5)"),
        (0.15, "0%", "15%"),
        (5.0, "0.00\\ [$€-407]", "5.00 €"),
    ] {
        assert_eq!(show(number, code).as_deref(), Some(shown), "{code}");
    }
    assert_eq!(["0.00E+00", "# ?/?", "#,##0,"].map(|code| show(1234.0, code)), [None, None, None]);
}
