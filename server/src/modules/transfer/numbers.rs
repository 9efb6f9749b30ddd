//! Numbers as people and spreadsheets write them.

/// The number in plain notation if its decimal mark is a point, and if it is a comma.
pub fn readings(text: &str) -> [Option<String>; 2] {
    let is_ornament = |c: char| c.is_whitespace() || "$€£¥".contains(c);
    let text = text.trim_matches(is_ornament);
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (sign, text) =
        bracketed.or(text.strip_prefix(['-', '−'])).map_or(("", text.trim_start_matches('+')), |rest| ("-", rest));
    let text = text.trim_matches(is_ornament);
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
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
