//! Calibrated forecasts of irregular time series, from a table to a fitted Neural Stochastic Flow and back.
//!
//! ```
//! use nsf_forecast::{Ahead, Model, Observations, Record, Request, Settings, Span, Stream};
//!
//! // A random walk, seen at uneven times. `Observations::read` takes the same from a file.
//! let mut rng = Stream::new(0);
//! let mut walk = Record::new("walk", vec![0.0], vec![100.0]);
//! for row in 0..400 {
//!     let dt = rng.uniform(0.5, 1.5);
//!     walk.times.push(walk.times[row] + dt);
//!     walk.values.push(walk.values[row] + dt.sqrt() * rng.normal());
//! }
//! let last = walk.values[400];
//! let data = Observations::new(&["level"], &[], vec![walk])?;
//!
//! let model = Model::fit(&data, &Settings::default())?;
//! let request = Request::new(Ahead::Horizon { span: Span::Number(9.0), every: None });
//! let forecast = model.plan(&data, &request)?.forecasts().next().unwrap()?;
//! let level = &forecast[0].outlooks[0];
//! assert!((level.mean - last).abs() < 2.0 && (level.sd - 3.0).abs() < 0.7);
//! # anyhow::Ok(())
//! ```
//!
//! ```text
//! value ⇄ observation model (support) ⇄ exact linear flow (Kalman filter) ⇄ bounded neural flow, where it scores better
//! ```

mod backtest;
mod data;
mod error;
mod evaluate;
mod figure;
mod format;
mod model;
mod monitor;
mod predict;
mod preprocess;
mod selection;
mod settings;
mod simulate;

pub use backtest::{Backtest, BacktestForecast, BacktestRequest, Outcome};
pub use data::columns::{Choice, ColumnNames, Columns, LongForm};
pub use data::covariates::{ControlGroup, Covariate};
pub use data::observations::{Counts, Observations, Record};
pub use error::Error;
pub(crate) use error::demand;
pub use evaluate::score::{Measures, Scores};
pub use model::Model;
pub use model::summary::{Summary, Trial};
pub use monitor::{Monitor, Progress};
pub use nsf_base::CancellationToken;
pub use nsf_core::{ExecutionConfig, ExecutionContext, Hardware, Stream};
pub use nsf_data::{
    DateOrder, Decimal, Destination, Duplicates, Encoding, Mention, Message, ParseOptions, RecordBatch, Span, Table,
    TimeFormat, Zone,
};
pub use nsf_plot::{Figure, Image, ImageFormat};
pub use predict::forecast::{Forecast, MarginalForecast, Paths};
pub use predict::plan::{Ahead, Plan, Request};
pub use preprocess::support::Bounds;
pub use settings::{Kind, Settings};
pub use simulate::{SYSTEMS, simulate};
