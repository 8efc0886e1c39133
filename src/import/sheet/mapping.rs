//! Gives each column of a file its use. One that has content is used, or the user has said to leave it out.

use std::collections::BTreeMap;

use super::column::{Column, METADATA, Target, is_misspelling, normalize_title, suggest};
use super::options::{FixedValue, Renaming, SheetOptions};
use super::titles::Titles;
use crate::import::Fault;

/// A file that is no table at all can have thousands of columns.
const COLUMNS_REPORTED_MAX: usize = 100;

/// The first cell of a column that is not empty.
#[derive(Clone)]
pub struct FirstValue {
    pub line: usize,
    pub text: String,
}

pub struct Field {
    pub target: Target,
    pub source: Source,
}

pub enum Source {
    /// The cell in this place, whose title names the field.
    ByTitle(usize),
    /// The cell in this place, by `--map`.
    Renamed(usize),
    /// From `--set`.
    Fixed(String),
}

impl Field {
    pub fn position(&self) -> Option<usize> {
        match self.source {
            Source::ByTitle(position) | Source::Renamed(position) => Some(position),
            Source::Fixed(_) => None,
        }
    }
}

pub struct Mapping {
    /// By their names, such as `amount` and `metadata.team`.
    pub fields: BTreeMap<String, Field>,
}

/// What the flags say of one column of the file.
#[derive(Clone)]
enum Override {
    Ignore,
    Rename(Target),
}

/// A file's columns, before they have their uses.
pub struct Mapper<'a> {
    pub columns: &'static [Column],
    pub options: &'a SheetOptions,
    pub titles: &'a Titles,
    /// One for each title.
    pub first_values: &'a [Option<FirstValue>],
}

impl Mapper<'_> {
    pub fn mapping(&self) -> Result<Mapping, Vec<Fault>> {
        let mut mapping = Mapping { fields: BTreeMap::new() };
        let mut unknown = Vec::new();
        for (position, column_override) in self.overrides().map_err(|fault| vec![fault])?.into_iter().enumerate() {
            let field = match (column_override, Target::of(self.columns, &self.titles.0[position])) {
                (Some(Override::Ignore), _) => continue,
                (Some(Override::Rename(target)), _) => Field { target, source: Source::Renamed(position) },
                (None, Some(target)) => Field { target, source: Source::ByTitle(position) },
                (None, None) => {
                    unknown.push(position);
                    continue;
                }
            };
            self.add(&mut mapping, field).map_err(|fault| vec![fault])?;
        }
        for FixedValue { column, value } in &self.options.set {
            let field = |target| Field { target, source: Source::Fixed(value.clone()) };
            let target = self.target("--set", column);
            target.and_then(|target| self.add(&mut mapping, field(target))).map_err(|fault| vec![fault])?;
        }

        let unused = Vec::from_iter(self.columns.iter().filter(|column| !mapping.fields.contains_key(column.name())));
        let missing_required =
            unused.iter().filter(|column| column.required.is_some()).map(|column| missing_column_fault(column));
        let dropped = unknown
            .into_iter()
            .filter_map(|position| Some(self.unknown(position, self.first_values[position].as_ref()?, &unused)));
        let faults = Vec::from_iter(missing_required.chain(dropped.take(COLUMNS_REPORTED_MAX)));
        if faults.is_empty() { Ok(mapping) } else { Err(faults) }
    }

    /// One for each title.
    fn overrides(&self) -> Result<Vec<Option<Override>>, Fault> {
        let mut overrides = vec![None; self.titles.0.len()];
        let mut give = |flag: &str, name: &str, column_override: Override| -> Result<(), Fault> {
            for position in self.find_columns(flag, name)? {
                if overrides[position].replace(column_override.clone()).is_some() {
                    return Err(format!(
                        "The file's {} is named by two flags. Keep one.",
                        self.titles.describe(position)
                    ));
                }
            }
            Ok(())
        };
        for title in &self.options.ignore {
            give("--ignore", title, Override::Ignore)?;
        }
        for Renaming { title, column } in &self.options.map {
            give("--map", title, Override::Rename(self.target("--map", column)?))?;
        }
        Ok(overrides)
    }

    fn find_columns(&self, flag: &str, name: &str) -> Result<Vec<usize>, Fault> {
        let found = self.titles.find_columns(name);
        if found.is_empty() {
            let advice = match self.titles.0.iter().find(|title| is_misspelling(title, name)) {
                Some(title) => format!("Did you mean \"{title:.60}\"?"),
                None => format!("Its titles are: {:.300}.", self.titles.0.join(", ")),
            };
            return Err(format!("{flag} names \"{name}\", and the file has no such column. {advice}"));
        }
        Ok(found)
    }

    fn target(&self, flag: &str, name: &str) -> Result<Target, Fault> {
        Target::of(self.columns, name).ok_or_else(|| {
            let all = Vec::from_iter(self.columns);
            let guess = suggest(&all, name).map(|column| format!(" Did you mean `{}`?", column.name()));
            let names = Vec::from_iter(all.iter().map(|column| column.name())).join(", ");
            format!("{flag} names `{name}`, which is none of {names} and {METADATA}KEY.{}", guess.unwrap_or_default())
        })
    }

    /// Of two sources for one field, a column that is empty and that no flag has asked for gives way.
    fn add(&self, mapping: &mut Mapping, field: Field) -> Result<(), Fault> {
        let is_dispensable =
            |field: &Field| matches!(field.source, Source::ByTitle(position) if self.first_values[position].is_none());
        let name = field.target.name();
        match mapping.fields.get(&name) {
            Some(_) if is_dispensable(&field) => {}
            Some(first) if !is_dispensable(first) => {
                let giver =
                    |field: &Field| field.position().map_or("--set".into(), |position| self.titles.describe(position));
                let advice = match field.position().or(first.position()).map(|position| self.titles.flag_name(position))
                {
                    Some(title) => format!("Leave one out, as with --ignore '{title}', or rename it with --map"),
                    None => "Keep one".into(),
                };
                let givers = format!("by {} and by {}", giver(first), giver(&field));
                return Err(format!("`{name}` is given twice: {}. {advice}.", givers.trim_end_matches(',')));
            }
            _ => drop(mapping.fields.insert(name, field)),
        }
        Ok(())
    }

    fn unknown(&self, position: usize, FirstValue { line, text }: &FirstValue, unused: &[&Column]) -> Fault {
        let (title, name) = (&self.titles.0[position], self.titles.flag_name(position));
        let using = match suggest(unused, title).map(Column::name) {
            Some(column) => format!("If it is `{column}`, say --map '{name}={column}'"),
            None => format!("To keep it as metadata, say --map '{name}={METADATA}{}'", normalize_title(&name)),
        };
        let described = self.titles.describe(position);
        format!(
            "The file's {described} is not known, and has \"{text:.60}\" on line {line}. {using}. \
             To take every line whatever it says there, say --ignore '{name}'."
        )
    }
}

fn missing_column_fault(column: &Column) -> Fault {
    let name = column.name();
    format!(
        "No header names the column `{name}`. Give a column that title, rename one with --map TITLE={name}, \
         or give every line one value with --set {name}=VALUE."
    )
}
