//! The samples, and what they are held to.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Side {
    #[default]
    Howdah,
    Apache,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    /// This many times as good as Apache.
    Times(f64),
    AtMost(f64),
    AtLeast(f64),
}

/// What one row measures.
#[derive(Clone, Serialize)]
pub struct Measure {
    pub name: String,
    pub unit: &'static str,
    pub targets: Vec<Target>,
}

pub struct Row {
    pub measure: Measure,
    pub howdah: Samples,
    pub apache: Samples,
}

#[derive(Clone, Default, Serialize)]
pub struct Samples(Vec<f64>);

/// One of Howdah's features, at growing sizes.
#[derive(Serialize)]
pub struct Growth {
    pub name: String,
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub size: u64,
    pub seconds: f64,
    /// The longest that another client's call took meanwhile.
    pub stall_ms: f64,
}

#[derive(Default)]
pub struct Sheet {
    /// Whose samples are being taken.
    pub side: Side,
    pub machine: Vec<Row>,
    pub rows: Vec<Row>,
    pub growths: Vec<Growth>,
    pub failures: Vec<String>,
}

/// A unit that ends in `/s` or `/CPU-s` is a rate, of which more is better.
pub fn row(name: impl Into<String>, unit: &'static str) -> Measure {
    Measure { name: name.into(), unit, targets: Vec::new() }
}

impl Measure {
    pub fn target(mut self, target: impl Into<Option<Target>>) -> Self {
        self.targets.extend(target.into());
        self
    }

    pub fn times(self, times: f64) -> Self {
        self.target(Target::Times(times))
    }
}

impl Sheet {
    /// A failure fails the run, but only at its end: the other rows are worth having.
    pub fn note(&mut self, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            eprintln!("{:?} failed: {error:#}", self.side);
            self.failures.push(format!("{:?}: {error:#}", self.side));
        }
    }

    pub fn record(&mut self, measure: Measure, value: f64) {
        self.record_for(self.side, measure, value);
    }

    pub fn record_for(&mut self, side: Side, measure: Measure, value: f64) {
        eprintln!("{side:?}: {}: {value:.3} {}", measure.name, measure.unit);
        let row = find_or_add(&mut self.rows, measure);
        if side == Side::Howdah { &mut row.howdah } else { &mut row.apache }.0.push(value);
    }

    pub fn record_limit(&mut self, measure: Measure, value: f64) {
        find_or_add(&mut self.machine, measure).howdah.0.push(value);
    }

    pub fn record_growth(&mut self, name: &str, run: Run) {
        let Run { size, seconds, stall_ms } = run;
        eprintln!("{name}, {size}: {seconds:.3} s, with a stall of {stall_ms:.0} ms");
        match self.growths.iter_mut().find(|growth| growth.name == name) {
            Some(growth) => growth.runs.push(run),
            None => self.growths.push(Growth { name: name.into(), runs: vec![run] }),
        }
    }

    /// Gives Howdah's samples in one row to another, in which only Apache is set up differently.
    pub fn share(&mut self, from: &Measure, to: Measure) {
        if let Some(from) = self.rows.iter().position(|row| row.measure.name == from.name) {
            let (howdah, apache) = (self.rows[from].howdah.clone(), Samples::default());
            self.rows.insert(from + 1, Row { measure: to, howdah, apache });
        }
    }
}

fn find_or_add(rows: &mut Vec<Row>, measure: Measure) -> &mut Row {
    let index = rows.iter().position(|row| row.measure.name == measure.name).unwrap_or_else(|| {
        rows.push(Row { measure, howdah: Samples::default(), apache: Samples::default() });
        rows.len() - 1
    });
    &mut rows[index]
}

impl Row {
    /// How many times as good as Apache's median Howdah's is.
    pub fn ratio(&self) -> Option<f64> {
        let ratio = self.howdah.median()? / self.apache.median()?;
        let is_rate = ["/s", "/CPU-s"].iter().any(|end| self.measure.unit.ends_with(end));
        Some(if is_rate { ratio } else { ratio.recip() })
    }

    /// `None` if the samples that it takes are missing.
    pub fn meets(&self, target: Target) -> Option<bool> {
        Some(match target {
            Target::Times(times) => self.ratio()? >= times,
            Target::AtMost(most) => self.howdah.median()? <= most,
            Target::AtLeast(least) => self.howdah.median()? >= least,
        })
    }
}

impl Samples {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> Option<f64> {
        let sorted = self.sorted();
        Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
    }

    /// Half the range, as a part of the median.
    pub fn spread(&self) -> Option<f64> {
        let [least, .., most] = self.sorted()[..] else { return None };
        Some((most - least) / 2.0 / self.median()?)
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_above_one_is_a_win_for_times_and_for_rates() {
        let mut sheet = Sheet::default();
        for unit in ["s", "calls/s"] {
            let measure = row(unit, unit).times(2.0);
            for value in [9.0, 1.0, 3.0, 5.0] {
                sheet.record_for(Side::Howdah, measure.clone(), value);
            }
            sheet.record_for(Side::Apache, measure, 8.0);
        }
        let verdicts = sheet.rows.iter().map(|row| (row.ratio(), row.meets(Target::Times(2.0))));
        let expected = [(Some(2.0), Some(true)), (Some(0.5), Some(false))];
        assert_eq!(verdicts.collect::<Vec<_>>(), expected);
        assert_eq!(
            (sheet.rows[0].howdah.spread(), sheet.rows[0].apache.spread()),
            (Some(1.0), None)
        );
    }
}
