//! The arguments that say how a table is read.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use nsf_forecast::{Bounds, Choice, DateOrder, Decimal, Duplicates, Encoding, ParseOptions, Zone};

/// The role of each column.
#[derive(Args, Clone)]
pub struct ColumnArguments {
    /// The time column, or its parts as in year,month,day [default: the column of dates, or the one named time, t or year]
    #[arg(long, value_name = "COL,..")]
    time: Option<String>,
    /// The columns that together name a series, or none [default: the one named series, id or unique_id]
    #[arg(long, value_name = "COL,..")]
    series: Option<String>,
    /// In long form, the column that names each row's variable [default: the one named variable or metric]
    #[arg(long, value_name = "COL")]
    variable: Option<String>,
    /// The columns to forecast [default: the other numeric ones, except identifiers]
    #[arg(long, value_delimiter = ',', value_name = "COL,..")]
    values: Vec<String>,
    /// Known inputs, each holding until its next value
    #[arg(long, value_delimiter = ',', value_name = "COL,..")]
    controls: Vec<String>,
    /// Covariates that are constant in a series. These and --controls may be categorical or boolean
    #[arg(long = "static", value_delimiter = ',', value_name = "COL,..")]
    statics: Vec<String>,
    /// Positive columns, which are modelled by their logarithms
    #[arg(long, value_delimiter = ',', value_name = "COL,..")]
    log: Vec<String>,
}

impl ColumnArguments {
    /// The library's form of these roles and of `parsing`.
    pub fn into_choice(self, parsing: ParseArguments) -> Choice {
        let Self { time, series, variable, values, controls, statics, log } = self;
        Choice { time, series, variable, values, controls, statics, log, conventions: parsing.into() }
    }
}

/// Bounds with commas between them. A comma before an entry's `=` is part of its column's name.
#[derive(Clone)]
pub struct BoundsList(pub Vec<Bounds>);

impl std::str::FromStr for BoundsList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parts: Vec<&str> = text.split(',').collect();
        let entries = parts.split_inclusive(|part| part.contains('='));
        entries.map(|entry| entry.join(",").parse()).collect::<Result<_, _>>().map(Self)
    }
}

/// How cells are parsed.
#[derive(Args, Clone)]
pub struct ParseArguments {
    /// The order in dates such as 01/02/2024, where the file does not show it
    #[arg(long, value_name = "dmy|mdy|ymd")]
    dates: Option<DateOrder>,
    /// The decimal mark in numbers such as 1,234, where the file does not show it
    #[arg(long, value_name = "point|comma")]
    decimal: Option<Decimal>,
    /// Whether series whose names differ only in letter case are one, where the file does not show it
    #[arg(long, value_name = "ignore|keep", value_parser = PossibleValuesParser::new(["ignore", "keep"]).map(|case| case == "ignore"))]
    case: Option<bool>,
    /// Words or numbers that mean a missing value, besides NA, null and the like
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, value_name = "WORD,..")]
    missing: Vec<String>,
    /// The encoding of a text file that is not UTF-8, such as windows-1252 or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// The zone of local times, seasons and calendar steps, such as Europe/Berlin or +05:30
    #[arg(long, allow_hyphen_values = true, value_name = "NAME")]
    timezone: Option<Zone>,
    /// The worksheet, where a workbook has several tables
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// What to keep of different values at one time of one series [default: they are an error]
    #[arg(long, value_name = "first|last|mean")]
    duplicates: Option<Duplicates>,
}

impl From<ParseArguments> for ParseOptions {
    fn from(arguments: ParseArguments) -> Self {
        let ParseArguments { dates, decimal, case, missing, encoding, timezone, sheet, duplicates } = arguments;
        Self { dates, decimal, ignore_case: case, missing, encoding, timezone, sheet, duplicates }
    }
}
