//! The columns that a kind of file can have, and which of them a title names.

pub const METADATA: &str = "metadata.";
/// From this Jaro-Winkler similarity on, a title is taken for a misspelling.
const SIMILARITY_MIN: f64 = 0.88;

pub struct Column {
    /// The titles that a header may give the column. The first is the one that the code and the messages use.
    pub names: &'static [&'static str],
    /// Words that often, but not always, mean this column. They are only used to suggest a `--map`.
    pub hints: &'static [&'static str],
    /// A required column has a rough test of its cells, which tells a line of data from a caption or prose.
    pub required: Option<fn(&str) -> bool>,
    pub characters_max: usize,
}

impl Column {
    pub const fn required(
        names: &'static [&'static str],
        characters_max: usize,
        is_plausible: fn(&str) -> bool,
    ) -> Self {
        Self { names, hints: &[], required: Some(is_plausible), characters_max }
    }

    pub const fn optional(names: &'static [&'static str], characters_max: usize) -> Self {
        Self { names, hints: &[], required: None, characters_max }
    }

    pub const fn hinted_by(self, hints: &'static [&'static str]) -> Self {
        Self { hints, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    pub fn is_required(&self) -> bool {
        self.required.is_some()
    }

    pub fn has_name(&self, title: &str) -> bool {
        let title = normalize_title(title);
        self.names.iter().any(|name| normalize_title(name) == title)
    }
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
    title.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "")
}

/// Guesses which column an unknown title means. The last word counts most: a "Value Date" is a date.
pub fn suggest<'a>(columns: &[&'a Column], title: &str) -> Option<&'a Column> {
    let by_word = |word: &str| {
        columns
            .iter()
            .find(|column| column.names.iter().chain(column.hints).any(|known| normalize_title(known) == word))
    };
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
    strsim::jaro_winkler(&normalize_title(one), &normalize_title(other)) >= SIMILARITY_MIN
}
