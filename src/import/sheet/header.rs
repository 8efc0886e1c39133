//! Gives each column of a file its use. One that has content is used, or the user has said to leave it out.

use std::collections::BTreeMap;

use super::choices::{Choices, FixedValue, Renaming};
use super::column::{Column, METADATA, Meaning, is_misspelling, letters, likely};
use super::titles::Titles;
use crate::import::Fault;

/// A file that is no table at all can have thousands of columns.
const COLUMNS_REPORTED_MAX: usize = 100;

/// The first cell of a column that is not empty.
#[derive(Clone)]
pub struct Content {
    pub line: usize,
    pub text: String,
}

pub struct Field {
    pub meaning: Meaning,
    pub source: Source,
}

pub enum Source {
    /// The cell in this place, whose title names the field.
    Titled(usize),
    /// The cell in this place, by `--map`.
    Renamed(usize),
    /// From `--set`.
    Fixed(String),
}

impl Field {
    pub fn position(&self) -> Option<usize> {
        match self.source {
            Source::Titled(at) | Source::Renamed(at) => Some(at),
            Source::Fixed(_) => None,
        }
    }
}

pub struct Header {
    /// By their names, such as `amount` and `metadata.team`.
    pub fields: BTreeMap<String, Field>,
}

/// What the flags say of one column of the file.
#[derive(Clone)]
enum Instruction {
    Ignore,
    Rename(Meaning),
}

/// A file's columns, before they have their uses.
pub struct Table<'a> {
    pub columns: &'static [Column],
    pub choices: &'a Choices,
    pub titles: &'a Titles,
    /// One for each title.
    pub contents: &'a [Option<Content>],
}

impl Table<'_> {
    pub fn header(&self) -> Result<Header, Vec<Fault>> {
        let mut header = Header { fields: BTreeMap::new() };
        let mut unknown = Vec::new();
        for (at, instruction) in self.instructions().map_err(|fault| vec![fault])?.into_iter().enumerate() {
            let field = match (instruction, Meaning::of(self.columns, &self.titles.0[at])) {
                (Some(Instruction::Ignore), _) => continue,
                (Some(Instruction::Rename(meaning)), _) => Field { meaning, source: Source::Renamed(at) },
                (None, Some(meaning)) => Field { meaning, source: Source::Titled(at) },
                (None, None) => {
                    unknown.push(at);
                    continue;
                }
            };
            self.add(&mut header, field).map_err(|fault| vec![fault])?;
        }
        for FixedValue { column, value } in &self.choices.set {
            let field = |meaning| Field { meaning, source: Source::Fixed(value.clone()) };
            let meaning = self.meaning("--set", column);
            meaning.and_then(|meaning| self.add(&mut header, field(meaning))).map_err(|fault| vec![fault])?;
        }

        let unused = Vec::from_iter(self.columns.iter().filter(|column| !header.fields.contains_key(column.name())));
        let lacking = unused.iter().filter(|column| column.required.is_some()).map(|column| lack(column));
        let dropped = unknown.into_iter().filter_map(|at| Some(self.unknown(at, self.contents[at].as_ref()?, &unused)));
        let faults = Vec::from_iter(lacking.chain(dropped.take(COLUMNS_REPORTED_MAX)));
        if faults.is_empty() { Ok(header) } else { Err(faults) }
    }

    /// One for each title.
    fn instructions(&self) -> Result<Vec<Option<Instruction>>, Fault> {
        let mut instructions = vec![None; self.titles.0.len()];
        let mut give = |flag: &str, name: &str, instruction: Instruction| -> Result<(), Fault> {
            for at in self.named(flag, name)? {
                if instructions[at].replace(instruction.clone()).is_some() {
                    return Err(format!("The file's {} is named by two flags. Keep one.", self.titles.describe(at)));
                }
            }
            Ok(())
        };
        for title in &self.choices.ignore {
            give("--ignore", title, Instruction::Ignore)?;
        }
        for Renaming { title, column } in &self.choices.map {
            give("--map", title, Instruction::Rename(self.meaning("--map", column)?))?;
        }
        Ok(instructions)
    }

    fn named(&self, flag: &str, name: &str) -> Result<Vec<usize>, Fault> {
        let found = self.titles.named(name);
        if found.is_empty() {
            let advice = match self.titles.0.iter().find(|title| is_misspelling(title, name)) {
                Some(title) => format!("Did you mean \"{title:.60}\"?"),
                None => format!("Its titles are: {:.300}.", self.titles.0.join(", ")),
            };
            return Err(format!("{flag} names \"{name}\", and the file has no such column. {advice}"));
        }
        Ok(found)
    }

    fn meaning(&self, flag: &str, name: &str) -> Result<Meaning, Fault> {
        Meaning::of(self.columns, name).ok_or_else(|| {
            let all = Vec::from_iter(self.columns);
            let guess = likely(&all, name).map(|column| format!(" Did you mean `{}`?", column.name()));
            let names = Vec::from_iter(all.iter().map(|column| column.name())).join(", ");
            format!("{flag} names `{name}`, which is none of {names} and {METADATA}KEY.{}", guess.unwrap_or_default())
        })
    }

    /// Of two sources for one field, a column that is empty and that no flag has asked for gives way.
    fn add(&self, header: &mut Header, field: Field) -> Result<(), Fault> {
        let gives_way = |field: &Field| matches!(field.source, Source::Titled(at) if self.contents[at].is_none());
        let name = field.meaning.name();
        match header.fields.get(&name) {
            Some(_) if gives_way(&field) => {}
            Some(first) if !gives_way(first) => {
                let giver = |field: &Field| field.position().map_or("--set".into(), |at| self.titles.describe(at));
                let advice = match field.position().or(first.position()).map(|at| self.titles.flag_name(at)) {
                    Some(title) => format!("Leave one out, as with --ignore '{title}', or rename it with --map"),
                    None => "Keep one".into(),
                };
                let givers = format!("by {} and by {}", giver(first), giver(&field));
                return Err(format!("`{name}` is given twice: {}. {advice}.", givers.trim_end_matches(',')));
            }
            _ => drop(header.fields.insert(name, field)),
        }
        Ok(())
    }

    fn unknown(&self, at: usize, Content { line, text }: &Content, unused: &[&Column]) -> Fault {
        let (title, name) = (&self.titles.0[at], self.titles.flag_name(at));
        let using = match likely(unused, title).map(Column::name) {
            Some(column) => format!("If it is `{column}`, say --map '{name}={column}'"),
            None => format!("To keep it as metadata, say --map '{name}={METADATA}{}'", letters(&name)),
        };
        let described = self.titles.describe(at);
        format!(
            "The file's {described} is not known, and has \"{text:.60}\" on line {line}. {using}. \
             To take every line whatever it says there, say --ignore '{name}'."
        )
    }
}

fn lack(column: &Column) -> Fault {
    let name = column.name();
    format!(
        "No header names the column `{name}`. Give a column that title, rename one with --map TITLE={name}, \
         or give every line one value with --set {name}=VALUE."
    )
}
