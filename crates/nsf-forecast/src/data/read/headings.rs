//! What a column's heading suggests of its role.

use nsf_data::{is_calendar_name, split_words};

/// The first of these that a table has is its series column.
pub(super) const SERIES_NAMES: [&str; 3] = ["series", "unique_id", "id"];

const IDENTIFIER_WORDS: [&str; 6] = ["id", "identifier", "uid", "uuid", "guid", "key"];
const CODE_WORDS: [&str; 7] = ["code", "zip", "postcode", "fips", "rownames", "rowid", "objectid"];
const COUNTER_WORDS: [&str; 11] =
    ["index", "idx", "row", "no", "nr", "number", "record", "obs", "seq", "instant", "name"];
/// Things that have a series each.
const ENTITY_WORDS: [&str; 30] = [
    "series",
    "entity",
    "name",
    "individual",
    "subject",
    "patient",
    "participant",
    "animal",
    "customer",
    "user",
    "sensor",
    "device",
    "meter",
    "host",
    "station",
    "site",
    "location",
    "country",
    "region",
    "city",
    "shop",
    "store",
    "item",
    "sku",
    "product",
    "ticker",
    "symbol",
    "track",
    "trajectory",
    "replicate",
];

/// The last word of a heading that is no number, as the `id` in `sensor_id_2`.
fn find_last_word(heading: &str) -> String {
    split_words(heading).into_iter().rfind(|word| word.parse::<u32>().is_err()).unwrap_or_default()
}

fn has_identifier_word(heading: &str) -> bool {
    IDENTIFIER_WORDS.contains(&find_last_word(heading).as_str())
        || split_words(heading).first().is_some_and(|word| word == "id")
}

fn is_entity_name(heading: &str) -> bool {
    let words = split_words(heading);
    let is_suffix = |word: &str| CODE_WORDS.contains(&word) || COUNTER_WORDS.contains(&word);
    match &words[..] {
        [word] => ENTITY_WORDS.contains(&word.as_str()),
        [word, suffix] => ENTITY_WORDS.contains(&word.as_str()) && is_suffix(suffix),
        _ => false,
    }
}

/// Whether it names what tells series apart, as `station` and `entity_id` do.
pub(super) fn is_key_name(heading: &str) -> bool {
    has_identifier_word(heading) || is_entity_name(heading)
}

/// Whether integers under it are labels, and no measurements.
pub(super) fn is_label_name(heading: &str) -> bool {
    has_identifier_word(heading) || CODE_WORDS.contains(&find_last_word(heading).as_str())
}

/// Whether consecutive integers under it number the rows.
pub(super) fn is_counter_name(heading: &str) -> bool {
    COUNTER_WORDS.contains(&find_last_word(heading).as_str())
}

/// Whether it has a word for a time, as `decimal date` does.
pub(super) fn has_time_word(heading: &str) -> bool {
    let words = split_words(heading);
    words.iter().any(|word| ["date", "time", "timestamp", "epoch", "unix", "year"].contains(&word.as_str()))
}

/// Whether its labels follow from the date, as those of `day_name` do.
pub(super) fn has_calendar_word(heading: &str) -> bool {
    split_words(heading)
        .iter()
        .any(|word| is_calendar_name(word) || ["season", "holiday", "weekend"].contains(&word.as_str()))
}

/// Whether it names the variables of a table in long form.
pub(super) fn is_variable_name(heading: &str) -> bool {
    let name = split_words(heading).concat();
    name == "seriesname"
        || ["variable", "metric", "measure", "parameter", "indicator", "quantity"]
            .contains(&name.trim_end_matches("name"))
}
