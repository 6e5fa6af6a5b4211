//! The cells of one column, in the type that their file gave them.

use std::borrow::Cow;
use std::fmt::Display;

use super::text::trim_cell;
use crate::DateFormat;

/// Trimmed cells of text in one allocation. A missing cell is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TextColumn {
    ends: Vec<usize>,
    text: String,
}

impl TextColumn {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn push(&mut self, cell: &str) {
        self.text.push_str(trim_cell(cell));
        self.ends.push(self.text.len());
    }

    /// Drops cells from the end, or adds empty ones, until there are `length`.
    pub fn resize(&mut self, length: usize) {
        self.ends.resize(length, self.text.len());
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
    }

    /// The cell at `index`, which is empty past the end.
    pub fn get(&self, index: usize) -> &str {
        self.ends.get(index).map_or("", |&end| &self.text[if index == 0 { 0 } else { self.ends[index - 1] }..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl<T: Display> FromIterator<Option<T>> for TextColumn {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(cells: I) -> Self {
        let mut column = Self::default();
        cells.into_iter().for_each(|cell| column.push(&cell.map(|cell| cell.to_string()).unwrap_or_default()));
        column
    }
}

/// A missing number or time is NaN.
#[derive(Clone, Debug)]
pub(super) enum Column {
    Text(TextColumn),
    Floats(Vec<f64>),
    /// Each is exact. A column with a larger integer than an `f64` holds is text.
    Integers(Vec<f64>),
    /// 0 and 1.
    Booleans(Vec<f64>),
    /// Seconds.
    Durations(Vec<f64>),
    /// Seconds since 1970.
    Dates(Vec<f64>, DateFormat),
    /// So many cells of a type that is neither text nor a number, such as a list.
    Unsupported(usize),
}

impl Column {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(cells) => cells.len(),
            Self::Unsupported(count) => *count,
            Self::Floats(cells)
            | Self::Integers(cells)
            | Self::Booleans(cells)
            | Self::Durations(cells)
            | Self::Dates(cells, _) => cells.len(),
        }
    }

    pub fn select_rows(&self, rows: &[usize]) -> Self {
        let select = |cells: &[f64]| rows.iter().map(|&row| cells[row]).collect();
        match self {
            Self::Text(cells) => Self::Text(rows.iter().map(|&row| Some(cells.get(row))).collect()),
            Self::Floats(cells) => Self::Floats(select(cells)),
            Self::Integers(cells) => Self::Integers(select(cells)),
            Self::Booleans(cells) => Self::Booleans(select(cells)),
            Self::Durations(cells) => Self::Durations(select(cells)),
            Self::Dates(cells, format) => Self::Dates(select(cells), format.clone()),
            Self::Unsupported(_) => Self::Unsupported(rows.len()),
        }
    }

    pub fn as_text(&self) -> Option<&TextColumn> {
        if let Self::Text(cells) = self { Some(cells) } else { None }
    }

    /// The cells as a CSV file would have them. An integral number has no fraction, however it is stored.
    pub fn to_text(&self) -> Option<Cow<'_, TextColumn>> {
        let format = |cells: &[f64], format: &dyn Fn(f64) -> Option<String>| {
            Cow::Owned(cells.iter().map(|&cell| if cell.is_nan() { None } else { format(cell) }).collect())
        };
        Some(match self {
            Self::Text(cells) => Cow::Borrowed(cells),
            Self::Floats(cells) | Self::Integers(cells) | Self::Durations(cells) => {
                format(cells, &|number| Some(number.to_string()))
            }
            Self::Booleans(cells) => format(cells, &|number| Some((number != 0.0).to_string())),
            Self::Dates(cells, date_format) => format(cells, &|time| date_format.write(time).ok()),
            Self::Unsupported(_) => return None,
        })
    }
}
