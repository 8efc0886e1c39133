//! The columns that a kind of file can have, and which of them a title names.

pub const METADATA: &str = "metadata.";
/// From this Jaro-Winkler similarity on, a title is taken for a misspelling.
const SIMILARITY_MIN: f64 = 0.88;
const TITLE_BYTES_MAX: usize = 256;
const NOTE_CHARACTERS_MAX: usize = 2000;

pub struct Column {
    /// The titles that a header may give the column. The first is the one that the code and the messages use.
    pub names: &'static [&'static str],
    /// Words that often, but not always, mean this column. They are only used to suggest a `--map`.
    pub hints: &'static [&'static str],
    pub requirement: Option<Requirement>,
    pub characters_max: usize,
    /// It may have any text, and a file may have several such columns, whose cells are then joined.
    pub is_prose: bool,
}

/// Something that a file must have a column for.
#[derive(Clone, Copy)]
pub struct Requirement {
    /// Of the columns that share this name, one is enough.
    pub name: &'static str,
    /// A rough test of a cell, which tells a line of data from a caption or prose.
    pub is_plausible: fn(&str) -> bool,
    pub is_on_every_line: bool,
}

impl Column {
    pub const fn required(
        names: &'static [&'static str],
        characters_max: usize,
        is_plausible: fn(&str) -> bool,
    ) -> Self {
        let requirement = Requirement { name: names[0], is_plausible, is_on_every_line: true };
        Self { requirement: Some(requirement), ..Self::optional(names, characters_max) }
    }

    /// One of several columns that meet the same requirement. Its cells may be empty, or have a note.
    pub const fn one_of(name: &'static str, names: &'static [&'static str], is_plausible: fn(&str) -> bool) -> Self {
        let requirement = Requirement { name, is_plausible, is_on_every_line: false };
        Self { requirement: Some(requirement), ..Self::optional(names, NOTE_CHARACTERS_MAX) }
    }

    pub const fn optional(names: &'static [&'static str], characters_max: usize) -> Self {
        Self { names, hints: &[], requirement: None, characters_max, is_prose: false }
    }

    pub const fn prose(names: &'static [&'static str]) -> Self {
        Self { is_prose: true, ..Self::optional(names, usize::MAX) }
    }

    pub const fn hinted_by(self, hints: &'static [&'static str]) -> Self {
        Self { hints, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    pub fn has_name(&self, title: &str) -> bool {
        title.len() <= TITLE_BYTES_MAX && self.names.iter().any(|name| normalized(name).eq(normalized(title)))
    }
}

/// The names of the requirements that none of the given columns meets.
pub fn unmet_requirements(columns: &[Column], is_given: impl Fn(&Column) -> bool) -> Vec<&'static str> {
    let name_of = |column: &Column| Some(column.requirement?.name);
    let mut names = Vec::from_iter(columns.iter().filter_map(name_of));
    names.dedup();
    names.retain(|&name| !columns.iter().any(|column| name_of(column) == Some(name) && is_given(column)));
    names
}

pub fn looks_like_alias(cell: &str) -> bool {
    !cell.contains(char::is_whitespace)
}

pub fn looks_like_asset(cell: &str) -> bool {
    looks_like_alias(cell) && cell.contains(char::is_uppercase) && !cell.contains(char::is_lowercase)
}

pub fn looks_like_amount(cell: &str) -> bool {
    cell.contains(|character: char| character.is_ascii_digit())
}

/// Where the cells under a title go: into a known column, or into the metadata under a key.
#[derive(Clone)]
pub enum Target {
    Column(&'static Column),
    Metadata(String),
}

impl Target {
    pub fn of(columns: &'static [Column], title: &str) -> Option<Self> {
        match title.trim().split_at_checked(METADATA.len()) {
            Some((prefix, key)) if prefix.eq_ignore_ascii_case(METADATA) && !key.is_empty() => {
                Some(Self::Metadata(key.into()))
            }
            _ => columns.iter().find(|column| column.has_name(title)).map(Self::Column),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Column(column) => column.name().into(),
            Self::Metadata(key) => format!("{METADATA}{key}"),
        }
    }
}

/// Drops case, spaces and punctuation, which do not count when titles are compared.
pub fn normalize_title(title: &str) -> String {
    normalized(title).collect()
}

fn normalized(title: &str) -> impl Iterator<Item = char> {
    title.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Guesses which column an unknown title means. The last word counts most: a "Value Date" is a date.
pub fn suggest<'a>(columns: &[&'a Column], title: &str) -> Option<&'a Column> {
    let by_word = |word: &str| {
        columns
            .iter()
            .find(|column| column.names.iter().chain(column.hints).any(|known| normalize_title(known) == word))
    };
    let title = &title[..title.floor_char_boundary(TITLE_BYTES_MAX)];
    let whole = normalize_title(title);
    let resembles = |name: &&str| {
        let name = normalize_title(name);
        (name.len() > 3 && whole.ends_with(&name)) || is_misspelling(&whole, &name)
    };
    let mut words = title.rsplit(|character: char| !character.is_alphanumeric());
    by_word(&whole)
        .or_else(|| words.find_map(|word| by_word(&word.to_lowercase())))
        .or_else(|| columns.iter().find(|column| column.names.iter().any(resembles)))
        .copied()
}

pub fn is_misspelling(one: &str, other: &str) -> bool {
    one.len().max(other.len()) <= TITLE_BYTES_MAX
        && strsim::jaro_winkler(&normalize_title(one), &normalize_title(other)) >= SIMILARITY_MIN
}
