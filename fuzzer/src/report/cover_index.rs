//! The first of the coverage pages: the files, the blockers, and the functions that were never entered.

use super::links::{Links, source_page};
use super::page::{document, escaped};
use crate::cover::{Difference, FileSummary, FunctionSummary, Share, Summary};
use crate::text::{count, grouped};

/// How many blockers and functions are shown without a click.
const SHOWN_BLOCKERS: usize = 10;
const SHOWN_FUNCTIONS: usize = 15;

/// `program` is the target's name as markup.
pub fn index(summary: &Summary, program: &str, links: &Links) -> String {
    let mut body =
        format!("<h1>What the inputs reach in {program}</h1><p>{}</p>", escaped(&summary.sentence()));
    body.extend(
        links.analysis.warnings().iter().map(|text| format!("<p class=\"warning\">{}</p>", escaped(text))),
    );
    body += &format!("\n<h2>Files</h2>{}", files(&summary.files, links));
    let differences = [
        ("Reached only by these inputs", &summary.only_here),
        ("Reached only by the others", &summary.only_there),
    ];
    for (heading, difference) in differences {
        body.extend(
            difference.iter().map(|difference| format!("\n<h2>{heading}</h2>{}", only(difference, links))),
        );
    }
    body += &format!("\n<h2 id=\"blockers\">Blockers</h2>{}", blockers(summary, links));
    for (has_path, heading) in Summary::NEVER_ENTERED {
        let items =
            Vec::from_iter(summary.never_entered(has_path).map(|function| function_item(function, links)));
        if !items.is_empty() {
            body += &format!("\n<h2>{heading}</h2>{}", folded(&items, SHOWN_FUNCTIONS));
        }
    }
    document(&format!("coverage of {program}"), "", &body)
}

/// The blockers, of which the first few are shown without a click.
pub fn blockers(summary: &Summary, links: &Links) -> String {
    if summary.blockers.is_empty() {
        return "<p>No branch that has run has unreached lines behind it.</p>".into();
    }
    folded(&Vec::from_iter(summary.blockers.iter().map(|blocker| links.blocker(blocker))), SHOWN_BLOCKERS)
}

/// Some items, of which all but so many are hidden until a click.
fn folded(items: &[String], shown: usize) -> String {
    match items.split_at_checked(shown) {
        Some((first, rest @ [_, ..])) => {
            let more = grouped(rest.len() as u64);
            format!("{}<details><summary>{more} more</summary>{}</details>", first.concat(), rest.concat())
        }
        _ => items.concat(),
    }
}

fn files(files: &[FileSummary], links: &Links) -> String {
    let mut rows = String::new();
    for in_folder in files.chunk_by(|a, b| a.folder_and_name().0 == b.folder_and_name().0) {
        rows += &format!(
            "\n<tr><td class=\"folder\" colspan=\"3\">{}</td></tr>",
            escaped(in_folder[0].folder_and_name().0)
        );
        for file in in_folder {
            let name = links.to(&source_page(file.id, 1), &escaped(file.folder_and_name().1));
            rows += &format!(
                "\n<tr><td>{name}</td><td>{}</td><td>{}</td></tr>",
                bar(&file.lines),
                bar(&file.functions)
            );
        }
    }
    format!(
        "{LEGEND}<table class=\"files\"><tr><th>File</th><th>Lines</th><th>Functions</th></tr>{rows}</table>"
    )
}

/// What the shades mean.
pub const LEGEND: &str = "<p class=\"legend\"><span class=\"reached\">reached</span> <span class=\"missed\">not reached yet</span> \
    <span class=\"no-path\">no path from the harness</span></p>";

fn bar(share: &Share) -> String {
    let parts =
        [("reached", share.reached), ("missed", share.not_reached()), ("no-path", share.without_path)];
    let parts = parts.map(|(class, size)| format!("<i class=\"{class}\" style=\"flex-grow: {size}\"></i>"));
    format!(
        "<div class=\"bar\">{}</div><b>{}</b> <small>{}</small>",
        parts.concat(),
        share.percent(),
        share.fraction()
    )
}

fn item(size: usize, link: &str) -> String {
    format!("\n<div class=\"item\"><small>{}</small>{link}</div>", count(size, "line"))
}

fn function_item(function: &FunctionSummary, links: &Links) -> String {
    item(function.lines, &links.to_location(&function.location()))
}

fn only(difference: &Difference, links: &Links) -> String {
    let files = difference
        .files
        .iter()
        .map(|file| item(file.lines.len(), &links.to_line(&file.first(), &escaped(file.file))));
    let functions = difference.functions.iter().map(|function| function_item(function, links));
    format!(
        "<p>{}</p>{}",
        difference.size(),
        folded(&Vec::from_iter(files.chain(functions)), SHOWN_FUNCTIONS)
    )
}
