//! The text of cells and headings.

use unicode_normalization::UnicodeNormalization;

/// Whether two names are the same but for letter case, Unicode form and surrounding spaces.
pub fn same_name(a: &str, b: &str) -> bool {
    a.trim().nfkc().flat_map(char::to_lowercase).eq(b.trim().nfkc().flat_map(char::to_lowercase))
}

pub(super) fn is_any_name(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| same_name(name, other))
}

/// The words of a heading in lower case: `storeId` and `Store_ID` both have `store` and `id`.
pub fn split_words(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in heading.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// Whether a spreadsheet would run this text as a formula.
pub(super) fn is_formula(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err()
}

/// A cell without its padding, or the apostrophe that kept it from being a formula.
pub(super) fn trim_cell(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
}
