//! Makes users' text safe to draw.
//!
//! A control character becomes a space, as XML has no way to write most of them. An SVG viewer has the system's fonts
//! for the rest. In a PNG file, each run of characters that the embedded font cannot show becomes a numbered label.

use std::ops::RangeInclusive;

use ab_glyph::{Font, FontRef};

use crate::ImageFormat;

/// Hebrew, Arabic and their neighbours. The font has some of them, but they would be drawn unjoined and backwards.
const RIGHT_TO_LEFT: [RangeInclusive<char>; 3] =
    ['\u{590}'..='\u{8ff}', '\u{fb1d}'..='\u{fdff}', '\u{fe70}'..='\u{fefc}'];

/// Converts the texts of one image.
pub(crate) struct TextConverter {
    /// There is none if every character can be shown.
    font: Option<FontRef<'static>>,
    /// What each numbered label stands for, from 1 on.
    replaced: Vec<String>,
}

impl TextConverter {
    pub fn new(format: ImageFormat) -> Self {
        let load_font = || FontRef::try_from_slice(dejavu::sans::regular()).expect("the embedded font is valid");
        Self { font: (format == ImageFormat::Png).then(load_font), replaced: Vec::new() }
    }

    pub fn convert(&mut self, text: &mut String) {
        let is_control = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        let characters: Vec<char> = text.chars().map(|c| if is_control(c) { ' ' } else { c }).collect();
        let is_missing = |c: &char| {
            let is_reversed = RIGHT_TO_LEFT.iter().any(|range| range.contains(c));
            self.font.as_ref().is_some_and(|font| is_reversed || font.glyph_id(*c).0 == 0)
        };
        text.clear();
        for run in characters.chunk_by(|a, b| is_missing(a) == is_missing(b)) {
            let original = String::from_iter(run);
            if !is_missing(&run[0]) {
                text.push_str(&original);
                continue;
            }
            let index = self.replaced.iter().position(|known| *known == original).unwrap_or_else(|| {
                self.replaced.push(original);
                self.replaced.len() - 1
            });
            text.push_str(&format!("[{}]", index + 1));
        }
    }

    /// The key to the numbered labels, if there are any.
    pub fn describe_labels(&self) -> Option<String> {
        let entries: Vec<String> =
            (1..).zip(&self.replaced).map(|(number, text)| format!("[{number}] is {text}")).collect();
        (!entries.is_empty()).then(|| {
            format!("the figure's font cannot show some names, so {}; an .svg file keeps them", entries.join(", "))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_png_numbers_the_text_that_the_font_lacks() {
        let convert_all = |format| {
            let mut converter = TextConverter::new(format);
            let mut texts = ["shop 東京", "Zürich\u{1}CO₂", "大阪", "東京 2"].map(String::from);
            texts.iter_mut().for_each(|text| converter.convert(text));
            (texts, converter.describe_labels())
        };
        let (texts, key) = convert_all(ImageFormat::Png);
        assert_eq!(texts, ["shop [1]", "Zürich CO₂", "[2]", "[1] 2"]);
        assert!(key.unwrap().contains("[1] is 東京, [2] is 大阪"));
        let (texts, key) = convert_all(ImageFormat::Svg);
        assert_eq!(texts, ["shop 東京", "Zürich CO₂", "大阪", "東京 2"]);
        assert_eq!(key, None);
    }
}
