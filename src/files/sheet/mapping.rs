//! Maps the columns of a file to the fields of a line. A column that has content must be used or explicitly ignored.

use std::collections::BTreeMap;

use super::column::{Column, METADATA, Target, is_misspelling, normalize_title, suggest, unmet_requirements};
use super::titles::Titles;
use crate::files::Fault;
use crate::files::options::{FixedValue, Renaming, SheetOptions};

/// Only this many unknown columns are reported, since a file that is not a table can have thousands.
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
    /// The positions of further columns of prose, whose cells are joined to it.
    pub continued_at: Vec<usize>,
}

pub enum Source {
    /// The value is the cell at this position, whose title names the field.
    ByTitle(usize),
    /// The value is the cell at this position, because `--map` says so.
    Renamed(usize),
    /// The value is the same on every line, and comes from `--set`.
    Fixed(String),
}

impl Field {
    fn new(target: Target, source: Source) -> Self {
        Self { target, source, continued_at: Vec::new() }
    }

    pub fn position(&self) -> Option<usize> {
        match self.source {
            Source::ByTitle(position) | Source::Renamed(position) => Some(position),
            Source::Fixed(_) => None,
        }
    }
}

pub struct Mapping {
    /// The fields by their names, such as `amount` and `metadata.team`.
    pub fields: BTreeMap<String, Field>,
}

/// What `--ignore` or `--map` says about one column of the file.
#[derive(Clone)]
enum Override {
    Ignore,
    Rename(Target),
}

/// Builds a [`Mapping`] from the file's titles and the flags.
pub struct Mapper<'a> {
    pub columns: &'static [Column],
    pub options: &'a SheetOptions,
    pub titles: &'a Titles,
    /// The first value under each title, or `None` where the column is empty.
    pub first_values: &'a [Option<FirstValue>],
}

impl Mapper<'_> {
    pub fn mapping(&self) -> Result<Mapping, Vec<Fault>> {
        let mut mapping = Mapping { fields: BTreeMap::new() };
        let unknown = self.add_file_columns(&mut mapping).map_err(|fault| vec![fault])?;
        self.add_fixed_values(&mut mapping).map_err(|fault| vec![fault])?;

        let unused: Vec<&Column> = self
            .columns
            .iter()
            .filter(|column| column.is_prose || !mapping.fields.contains_key(column.name()))
            .collect();
        let unmet = unmet_requirements(self.columns, |column| mapping.fields.contains_key(column.name()));
        let mut faults = Vec::from_iter(unmet.into_iter().map(missing_column_fault));
        let unknown_faults = unknown.into_iter().filter(|_| !self.options.ignore_others).filter_map(|position| {
            let first_value = self.first_values[position].as_ref()?;
            Some(self.unknown_column_fault(position, first_value, &unused))
        });
        faults.extend(unknown_faults.take(COLUMNS_REPORTED_MAX));
        if faults.is_empty() { Ok(mapping) } else { Err(faults) }
    }

    /// Adds each column that has a known title or is renamed. Returns the positions of the unknown ones.
    fn add_file_columns(&self, mapping: &mut Mapping) -> Result<Vec<usize>, Fault> {
        let mut unknown = Vec::new();
        for (position, column_override) in self.overrides()?.into_iter().enumerate() {
            match column_override {
                Some(Override::Ignore) => {}
                Some(Override::Rename(target)) => self.add(mapping, Field::new(target, Source::Renamed(position)))?,
                None => match Target::of(self.columns, self.titles.get(position)) {
                    Some(target) => self.add(mapping, Field::new(target, Source::ByTitle(position)))?,
                    None => unknown.push(position),
                },
            }
        }
        Ok(unknown)
    }

    fn add_fixed_values(&self, mapping: &mut Mapping) -> Result<(), Fault> {
        for FixedValue { column, value } in &self.options.set {
            let target = self.target("--set", column)?;
            self.add(mapping, Field::new(target, Source::Fixed(value.clone())))?;
        }
        Ok(())
    }

    /// Returns what the flags say about each column of the file.
    fn overrides(&self) -> Result<Vec<Option<Override>>, Fault> {
        let mut overrides = vec![None; self.titles.len()];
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
            let advice = match self.titles.iter().find(|title| is_misspelling(title, name)) {
                Some(title) => format!("Did you mean \"{title:.60}\"?"),
                None => format!("Its titles are: {:.300}.", Vec::from_iter(self.titles.iter()).join(", ")),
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

    /// Adds a field, or fails if it already has a source. An empty column that no flag asked for does not count as one.
    fn add(&self, mapping: &mut Mapping, field: Field) -> Result<(), Fault> {
        let is_dispensable =
            |field: &Field| matches!(field.source, Source::ByTitle(position) if self.first_values[position].is_none());
        let name = field.target.name();
        if let Some(first) = mapping.fields.get_mut(&name) {
            if let (Target::Column(Column { is_prose: true, .. }), Some(position)) = (&field.target, field.position()) {
                first.continued_at.push(position);
                return Ok(());
            }
            if is_dispensable(&field) {
                return Ok(());
            }
            if !is_dispensable(first) {
                return Err(self.duplicate_fault(&name, first, &field));
            }
        }
        mapping.fields.insert(name, field);
        Ok(())
    }

    fn duplicate_fault(&self, name: &str, first: &Field, second: &Field) -> Fault {
        let describe =
            |field: &Field| field.position().map_or("--set".into(), |position| self.titles.describe(position));
        let advice = match second.position().or(first.position()) {
            Some(position) => {
                let title = self.titles.flag_name(position);
                format!("Leave one out, as with --ignore '{title}', or rename it with --map")
            }
            None => "Keep one".into(),
        };
        let sources = format!("by {} and by {}", describe(first), describe(second));
        format!("`{name}` is given twice: {}. {advice}.", sources.trim_end_matches(','))
    }

    fn unknown_column_fault(
        &self,
        position: usize,
        FirstValue { line, text }: &FirstValue,
        unused: &[&Column],
    ) -> Fault {
        let title = self.titles.get(position);
        let name = self.titles.flag_name(position);
        let using = match (suggest(unused, title).map(Column::name), unused.iter().find(|column| column.is_prose)) {
            (Some(column), _) => format!("If it is `{column}`, say --map '{name}={column}'"),
            (None, Some(prose)) => format!("To keep it, say --map '{name}={}'", prose.name()),
            (None, None) => format!("To keep it as metadata, say --map '{name}={METADATA}{}'", normalize_title(&name)),
        };
        let described = self.titles.describe(position);
        format!(
            "The file's {described} is not known, and has \"{text:.60}\" on line {line}. {using}. \
             To take every line whatever it says there, say --ignore '{name}', or --ignore-others for all such columns."
        )
    }
}

fn missing_column_fault(name: &str) -> Fault {
    format!(
        "No header names the column `{name}`. Give a column that title, rename one with --map TITLE={name}, \
         or give every line one value with --set {name}=VALUE. If the file has no header, say --no-header too."
    )
}
