//! The sheet as Markdown, as JSON and as a chart.

use comfy_table::{Table, presets::ASCII_MARKDOWN};
use indicatif::HumanCount;
use serde_json::json;

use crate::sheet::{Growth, Row, Run, Samples, Sheet, Target};

pub fn table(sheet: &Sheet) -> String {
    let limits = sheet.machine.iter().map(|row| {
        vec![format!("{} ({})", row.measure.name, row.measure.unit), summary(&row.howdah)]
    });
    [
        markdown(&["Machine", "Limit"], limits),
        markdown(&["Work", "Howdah", "Apache", "Ratio", "Target"], sheet.rows.iter().map(cells)),
        markdown(
            &["Work", "Sizes", "Seconds", "Growth", "Longest stall (ms)"],
            sheet.growths.iter().map(growth_cells),
        ),
    ]
    .concat()
}

fn markdown(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header).add_rows(rows);
    if table.is_empty() { String::new() } else { format!("{table}\n\n") }
}

fn cells(row: &Row) -> Vec<String> {
    let targets = row.measure.targets.iter().map(|&target| {
        let text = match target {
            Target::Times(times) => format!("{times}x"),
            Target::AtMost(most) => format!("at most {most}"),
            Target::AtLeast(least) => format!("at least {}", figure(least)),
        };
        if row.meets(target) == Some(false) { format!("**missed: {text}**") } else { text }
    });
    vec![
        format!("{} ({})", row.measure.name, row.measure.unit),
        summary(&row.howdah),
        summary(&row.apache),
        row.ratio().map(times).unwrap_or_default(),
        targets.collect::<Vec<_>>().join("; "),
    ]
}

fn growth_cells(Growth { name, runs }: &Growth) -> Vec<String> {
    let each = |cell: fn(&Run) -> String| runs.iter().map(cell).collect::<Vec<_>>().join(" / ");
    let growth = match runs[..] {
        [usual, large] => times(large.seconds / usual.seconds),
        _ => String::new(),
    };
    vec![
        name.clone(),
        each(|run| HumanCount(run.size).to_string()),
        each(|run| figure(run.seconds)),
        growth,
        each(|run| format!("{:.0}", run.stall_ms)),
    ]
}

fn summary(samples: &Samples) -> String {
    let median = samples.median().map(figure).unwrap_or_default();
    match samples.spread() {
        Some(spread) => format!("{median} ±{:.0}% of {}", spread * 100.0, samples.count()),
        None => median,
    }
}

fn times(ratio: f64) -> String {
    format!("{ratio:.*}x", if ratio < 2.0 { 2 } else { usize::from(ratio < 20.0) })
}

/// To three digits, or as a whole number.
fn figure(value: f64) -> String {
    match 2.0 - value.log10().floor() {
        decimals if decimals > 0.0 => format!("{value:.*}", decimals.min(5.0) as usize),
        _ => HumanCount(value.round() as u64).to_string(),
    }
}

pub fn json(sheet: &Sheet) -> String {
    let side = |it: &Samples| json!({"median": it.median(), "spread": it.spread(), "samples": it});
    let limits =
        sheet.machine.iter().map(|it| json!({"work": it.measure, "limit": side(&it.howdah)}));
    let rows = sheet.rows.iter().map(|row| {
        let met: Vec<_> = row.measure.targets.iter().map(|&target| row.meets(target)).collect();
        let (howdah, apache) = (side(&row.howdah), side(&row.apache));
        json!({"work": row.measure, "howdah": howdah, "apache": apache, "ratio": row.ratio(), "met": met})
    });
    let (limits, rows) = (Vec::from_iter(limits), Vec::from_iter(rows));
    format!(
        "{:#}\n",
        json!({"machine": limits, "rows": rows, "wide": sheet.growths, "failures": sheet.failures})
    )
}

/// A bar for each row that has a target against Apache, on a logarithmic scale.
pub fn chart(sheet: &Sheet) -> String {
    let x = |ratio: f64| 450.0 + 150.0 * ratio.clamp(0.5, 500.0).log10();
    let bars = sheet.rows.iter().filter_map(|row| {
        let goal = row.measure.targets.iter().find_map(|&target| match target {
            Target::Times(goal) => Some(goal),
            _ => None,
        });
        Some((&row.measure.name, row.ratio()?, goal?))
    });
    let (mut body, mut y) = (String::new(), 30);
    for (name, ratio, goal) in bars {
        let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
        let (width, colour) = (right - left, if ratio < goal { "#e69f00" } else { "#0072b2" });
        let (label, goal, base) = (right.max(x(goal)) + 6.0, x(goal), y + 10);
        body += &format!(
            "<text x='395' y='{base}' text-anchor='end'>{name}</text>\
             <rect x='{left:.0}' y='{y}' width='{width:.0}' height='12' fill='{colour}'/>\
             <path d='M{goal:.0} {y}v12' stroke='black' stroke-width='2'/>\
             <text x='{label:.0}' y='{base}'>{}</text>\n",
            times(ratio)
        );
        y += 17;
    }
    let grid = [1.0, 10.0, 100.0].map(|ratio| {
        let x = x(ratio);
        format!("<path d='M{x} 24V{y}' stroke='#bbb'/><text x='{x}' y='18' text-anchor='middle'>{ratio}x</text>")
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 900 {}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='395' y='18' text-anchor='end' font-weight='bold'>Howdah against Apache; a mark is the target</text>\n\
         {}\n{body}</svg>\n",
        y + 10,
        grid.concat()
    )
}
