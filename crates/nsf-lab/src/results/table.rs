//! One table, written as Markdown, LaTeX and CSV.

use std::path::Path;

use anyhow::Result;
use nsf_base::file::write_atomic;
use nsf_base::statistics::Summary;

use super::write_csv;

/// A table whose rows are methods.
#[derive(Clone, Debug)]
pub struct Table {
    /// The files' name, without an extension.
    pub name: &'static str,
    /// What it shows.
    pub title: String,
    /// The heading of the rows' labels.
    pub subject: &'static str,
    /// The rows' labels.
    pub labels: Vec<String>,
    /// The other columns.
    pub columns: Vec<Column>,
    /// Paragraphs to go under it.
    pub notes: Vec<String>,
}

/// One column, with a cell for each row.
#[derive(Clone, Debug)]
pub struct Column {
    heading: String,
    cells: Cells,
}

#[derive(Clone, Debug)]
enum Cells {
    Text(Vec<String>),
    Numbers { summaries: Vec<Option<Summary>>, decimals: usize, with_sd: bool },
}

impl Column {
    /// Text, such as a published figure.
    pub fn text(heading: impl Into<String>, cells: impl IntoIterator<Item = String>) -> Self {
        Self { heading: heading.into(), cells: Cells::Text(cells.into_iter().collect()) }
    }

    /// Our own results, as mean ± sd over seeds.
    pub fn results(
        heading: impl Into<String>,
        decimals: usize,
        cells: impl IntoIterator<Item = Option<Summary>>,
    ) -> Self {
        Self::numbers(heading.into(), decimals, cells.into_iter().collect(), true)
    }

    /// Our own results, as means alone.
    pub fn means(
        heading: impl Into<String>,
        decimals: usize,
        cells: impl IntoIterator<Item = Option<Summary>>,
    ) -> Self {
        Self::numbers(heading.into(), decimals, cells.into_iter().collect(), false)
    }

    fn numbers(heading: String, decimals: usize, summaries: Vec<Option<Summary>>, with_sd: bool) -> Self {
        Self { heading, cells: Cells::Numbers { summaries, decimals, with_sd } }
    }

    fn shown(&self, row: usize) -> String {
        match &self.cells {
            Cells::Text(cells) if !cells[row].is_empty() => cells[row].clone(),
            Cells::Numbers { summaries, decimals, with_sd } if let Some(Summary { mean, sd, .. }) = summaries[row] => {
                let spread = sd.filter(|_| *with_sd).map(|sd| format!(" ± {}", format_number(sd, *decimals)));
                format_number(mean, *decimals) + &spread.unwrap_or_default()
            }
            _ => "–".into(),
        }
    }
}

/// Fixed-point below ten million, and scientific notation from there on, as for a run that diverged.
fn format_number(value: f64, decimals: usize) -> String {
    if value.abs() < 1e7 { format!("{value:.decimals$}") } else { format!("{value:.1e}") }
}

impl Table {
    /// Whether any cell holds a result of ours.
    pub fn has_results(&self) -> bool {
        (0..self.labels.len()).any(|row| !self.list_seed_counts(row, true).is_empty())
    }

    /// The seed count of each filled cell of `row`, in the columns with or without a standard deviation.
    fn list_seed_counts(&self, row: usize, has_sd: bool) -> Vec<usize> {
        let get_count = |column: &Column| match &column.cells {
            Cells::Numbers { summaries, with_sd, .. } if *with_sd == has_sd => Some(summaries[row]?.count),
            _ => None,
        };
        self.columns.iter().filter_map(get_count).collect()
    }

    /// How many seeds stand behind a row, as a range if its cells differ. Plain means count only where it has no other.
    fn seeds(&self, row: usize) -> String {
        let mut counts = self.list_seed_counts(row, true);
        if counts.is_empty() {
            counts = self.list_seed_counts(row, false);
        }
        match (counts.iter().copied().min(), counts.iter().copied().max()) {
            (Some(least), Some(most)) if least < most => format!("{least}–{most}"),
            (count, _) => count.unwrap_or(0).to_string(),
        }
    }

    /// The heading line, then the rows.
    fn lines(&self, escape: fn(&str) -> String) -> Vec<Vec<String>> {
        let headings = [self.subject]
            .into_iter()
            .chain(self.columns.iter().map(|column| column.heading.as_str()))
            .chain(["Seeds"]);
        let row = |row: usize| {
            [self.labels[row].clone()]
                .into_iter()
                .chain(self.columns.iter().map(move |column| column.shown(row)))
                .chain([self.seeds(row)])
        };
        [headings.map(escape).collect()]
            .into_iter()
            .chain((0..self.labels.len()).map(|index| row(index).map(|cell| escape(&cell)).collect()))
            .collect()
    }

    /// The table with its title and notes, its columns aligned so that it also reads well as plain text.
    pub fn markdown(&self) -> String {
        let mut lines = self.lines(|text| text.replace('|', "\\|").replace('<', "\\<"));
        let widths: Vec<usize> = (0..lines[0].len())
            .map(|column| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max))
            .collect();
        let rule = widths
            .iter()
            .enumerate()
            .map(|(column, width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
        lines.insert(1, rule.collect());
        let mut text = format!("## {}\n\n", self.title);
        for line in lines {
            let cells = line.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                if column == 0 { format!("{cell:width$}") } else { format!("{cell:>width$}") }
            });
            text += &format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "));
        }
        self.notes.iter().fold(text, |text, note| format!("{text}\n{note}\n"))
    }

    fn latex(&self) -> String {
        let lines: Vec<String> = self.lines(escape_latex).iter().map(|line| line.join(" & ") + " \\\\\n").collect();
        let comments: String = [&self.title].into_iter().chain(&self.notes).map(|line| format!("% {line}\n")).collect();
        let alignment = "r".repeat(self.columns.len() + 1);
        format!(
            "{comments}\\begin{{tabular}}{{l{alignment}}}\n\\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}\n",
            lines[0],
            lines[1..].concat()
        )
    }

    /// A result has two more digits than in the other formats, and its standard deviation has a column of its own.
    fn write_csv(&self, path: &Path) -> Result<()> {
        let to_cells = |texts: &[String]| texts.iter().cloned().map(Some).collect::<Vec<_>>();
        let mut columns = vec![(self.subject.to_owned(), to_cells(&self.labels))];
        for Column { heading, cells } in &self.columns {
            match cells {
                Cells::Text(cells) => columns.push((heading.clone(), to_cells(cells))),
                Cells::Numbers { summaries, decimals, with_sd } => {
                    let format_cells = |select: fn(&Summary) -> Option<f64>| {
                        let format_cell = |summary: &Option<Summary>| {
                            Some(format!("{:.*}", decimals + 2, select(summary.as_ref()?)?))
                        };
                        summaries.iter().map(format_cell).collect()
                    };
                    columns.push((heading.clone(), format_cells(|summary| Some(summary.mean))));
                    columns.extend(with_sd.then(|| (format!("{heading} sd"), format_cells(|summary| summary.sd))));
                }
            }
        }
        columns.push(("Seeds".into(), (0..self.labels.len()).map(|row| Some(self.seeds(row))).collect()));
        let header: Vec<&str> = columns.iter().map(|(heading, _)| heading.as_str()).collect();
        let rows = (0..self.labels.len()).map(|row| columns.iter().map(|(_, cells)| cells[row].clone()).collect());
        write_csv(path, &header, rows)
    }

    /// Writes `name.md`, `name.tex` and `name.csv`.
    pub fn write(&self, directory: &Path) -> Result<()> {
        let path = |extension: &str| directory.join(self.name).with_extension(extension);
        write_atomic(&path("md"), self.markdown().as_bytes())?;
        write_atomic(&path("tex"), self.latex().as_bytes())?;
        self.write_csv(&path("csv"))
    }
}

fn escape_latex(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => "\\textbackslash{}".into(),
        '~' | '^' => format!("\\{c}{{}}"),
        '<' | '>' | '|' => format!("${c}$"),
        'λ' => "$\\lambda$".into(),
        '±' => "$\\pm$".into(),
        '–' => "--".into(),
        '`' => String::new(),
        _ => c.to_string(),
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_show_mean_sd_and_seeds_and_text_stays_text() {
        let columns = vec![Column::results("MSE", 1, [Summary::of(&[1.0, 2.0, 6.0]), None])];
        let table = Table {
            name: "t",
            title: "T".into(),
            subject: "Method",
            labels: vec!["a|b_c".into(), "d".into()],
            columns,
            notes: vec![],
        };
        assert!(
            table.markdown().contains("| a\\|b_c | 3.0 ± 2.6 |     3 |\n| d      |         – |     0 |"),
            "{}",
            table.markdown()
        );
        assert!(table.latex().contains("a$|$b\\_c & 3.0 $\\pm$ 2.6 & 3 \\\\"));
    }

    #[test]
    fn row_of_plain_means_counts_its_seeds_and_large_value_is_in_scientific_notation() {
        let columns = vec![Column::means("MSE", 3, [Summary::of(&[1e18, 3e18])])];
        let labels = vec!["a".into()];
        let table = Table { name: "t", title: "T".into(), subject: "Method", labels, columns, notes: vec![] };
        assert!(table.latex().contains("a & 2.0e18 & 2 \\\\"), "{}", table.latex());
    }
}
