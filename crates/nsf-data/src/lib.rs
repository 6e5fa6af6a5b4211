//! Users' tables and time formats: read as people save them, and written atomically.
//!
//! ```text
//! bytes or Arrow batches → Table (named columns, cells as written) → numbers, labels and times
//! ```

mod arrays;
mod message;
mod table;
mod time;

pub use arrays::{Array, Hdf5File, Hdf5Writer, write_hdf5};
pub use arrow_array::RecordBatch;
pub use message::{Mention, Message};
pub use table::{
    Cells, Decimal, Destination, Duplicates, Encoding, Labels, ParseOptions, RowLocation, Rows, Table, TimeColumn,
    collect_record_batches, encode_csv_field, format_number, is_calendar_name, is_decoding_parquet, same_name,
    split_words,
};
pub use time::{DAY, DateFormat, DateOrder, Span, TimeFormat, YEAR, Zone, rounded};
