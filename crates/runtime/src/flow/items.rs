//! What a step with `each` fans out over.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::reply;

/// The lines that say something.
pub(super) fn lines(text: &str) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("```"));
    lines.map(str::to_owned).collect()
}

/// The items of a JSON list. Models like to wrap one in an object, so that will do too.
pub(super) fn of_list(text: &str) -> Result<Vec<String>, String> {
    let json = reply::fitting(text, &Value::Bool(true))
        .map_err(|fault| format!("the previous result has no items: {fault}"))?;
    let as_list = |json| serde_json::from_str::<Vec<&RawValue>>(json).ok();
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let mut lists = members.values().filter_map(|member| as_list(member.get()));
    let list = as_list(json).or_else(|| lists.next().filter(|_| lists.next().is_none()));
    let list = list.ok_or("the previous result is neither a JSON list nor an object that holds one list")?;
    Ok(list
        .iter()
        .map(|item| serde_json::from_str(item.get()).unwrap_or_else(|_| item.get().to_owned()))
        .collect())
}

/// Each row of a CSV file under its header, as lines of `column: value`.
pub(super) fn rows(text: &str) -> Result<Vec<String>, String> {
    let delimiter = delimiter(text);
    // The reader lets a quote that is never closed run to the end, where it swallows one more line too.
    let last = records(&format!("{text}\nend"), delimiter).flatten().last();
    if let Some(place) =
        last.as_ref().filter(|last| last.iter().ne(["end"])).and_then(csv::StringRecord::position)
    {
        return Err(format!("a quote in the row at line {} is never closed", place.line()));
    }
    let mut records = records(text, delimiter);
    let header = records.next().transpose().map_err(|error| error.to_string())?.unwrap_or_default();
    let row = |record: csv::Result<csv::StringRecord>| {
        let record = record.map_err(|error| error.to_string())?;
        // A title above the header shows so. A first column with no name is a data frame's index.
        let is_unnamed = |column: usize| column > 0 && header.get(column).is_none_or(str::is_empty);
        if record.iter().enumerate().any(|(column, value)| is_unnamed(column) && !value.is_empty()) {
            let line = record.position().map_or(0, csv::Position::line);
            return Err(format!(
                "line {line} has a value in a column with no name; the first row must be the header"
            ));
        }
        let cells =
            header.iter().zip(&record).filter(|(column, value)| !column.is_empty() || !value.is_empty());
        Ok(cells.map(|(column, value)| format!("{column}: {value}")).collect::<Vec<_>>().join("\n"))
    };
    records.map(row).collect()
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<csv::StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let is_blank = |record: &csv::StringRecord| record.iter().all(str::is_empty);
    builder
        .from_reader(text.as_bytes())
        .into_records()
        .filter(move |record| !record.as_ref().is_ok_and(is_blank))
}

/// The one that parts the header into most columns: spreadsheets in much of the world save with semicolons.
fn delimiter(text: &str) -> u8 {
    let columns = |delimiter: &u8| records(text, *delimiter).flatten().next().map(|header| header.len());
    [b'\t', b';', b','].into_iter().max_by_key(columns).unwrap_or(b',')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_read_the_same_however_a_spreadsheet_saved_them() {
        for text in [
            "shop,note\nQuay,\"a, b\"\nHill,c\n",
            "\u{feff}shop;note\r\nQuay;a, b\r\n;\r\n\r\nHill ; c",
            "\nshop\tnote\t\nQuay\ta, b\t\nHill\tc\t\n",
        ] {
            assert_eq!(rows(text).unwrap(), ["shop: Quay\nnote: a, b", "shop: Hill\nnote: c"], "{text:?}");
        }
        assert!(rows("name,note\nA,\"open\nB,x\n").unwrap_err().contains("line 2 is never closed"));
        for titled in ["Our shops\nshop,note\n", "Our shops,\nshop,note\n"] {
            assert!(rows(titled).unwrap_err().contains("line 2"));
        }
    }

    #[test]
    fn items_come_from_a_list_or_from_the_one_list_of_an_object() {
        assert_eq!(of_list(r#"["a", {"b": 1}]"#).unwrap(), ["a", r#"{"b": 1}"#]);
        assert_eq!(of_list(r#"{"count": 1, "shops": ["a"]}"#).unwrap(), ["a"]);
        assert!(of_list(r#"{"a": [], "b": []}"#).is_err() && of_list("a, b").is_err());
    }
}
