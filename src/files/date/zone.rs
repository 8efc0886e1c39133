//! Reads the time zone or the offset at the end of a date.

use super::ParseError;

/// The zones that are known by name. Names that several countries use, such as CST, IST and BST, are left out.
const ZONES: &[Zone] = &[
    Zone { names: &["Z", "UT", "UTC", "GMT", "WET"], hours_east: 0 },
    Zone { names: &["CET", "WEST"], hours_east: 1 },
    Zone { names: &["CEST", "EET", "SAST"], hours_east: 2 },
    Zone { names: &["EEST", "MSK"], hours_east: 3 },
    Zone { names: &["HKT", "SGT", "AWST"], hours_east: 8 },
    Zone { names: &["JST", "KST"], hours_east: 9 },
    Zone { names: &["AEST"], hours_east: 10 },
    Zone { names: &["AEDT"], hours_east: 11 },
    Zone { names: &["NZST"], hours_east: 12 },
    Zone { names: &["NZDT"], hours_east: 13 },
    Zone { names: &["BRST"], hours_east: -2 },
    Zone { names: &["BRT", "ART"], hours_east: -3 },
    Zone { names: &["EDT"], hours_east: -4 },
    Zone { names: &["EST", "CDT"], hours_east: -5 },
    Zone { names: &["MDT"], hours_east: -6 },
    Zone { names: &["MST", "PDT"], hours_east: -7 },
    Zone { names: &["PST"], hours_east: -8 },
];
const OFFSET_HOURS_MAX: i64 = 14;

struct Zone {
    names: &'static [&'static str],
    hours_east: i64,
}

/// A date, split into its local part and its offset from UTC.
pub struct Zoned<'a> {
    /// The date without its zone.
    pub local: &'a str,
    /// It is `None` if the date names no zone.
    pub seconds_east: Option<i64>,
}

impl<'a> Zoned<'a> {
    pub fn split(text: &'a str) -> Result<Self, ParseError> {
        let before_name = text.trim_end_matches(|last: char| last.is_ascii_alphabetic() || "/_".contains(last));
        let name = &text[before_name.len()..];
        // A name after an offset only explains it: `-0300 BRT` and `-03:00[America/Sao_Paulo]`.
        let before_brackets = text.strip_suffix([')', ']']).and_then(|text| text.rsplit_once(['(', '[']));
        let is_am_or_pm = ["AM", "PM"].iter().any(|half| half.eq_ignore_ascii_case(name));
        let before_remark = match before_brackets {
            Some((before, _)) => before,
            None if is_am_or_pm => text,
            None => before_name,
        };
        if let Some(zoned) = Self::with_offset(before_remark.trim_end()) {
            return Ok(zoned);
        }
        match ZONES.iter().find(|zone| zone.names.iter().any(|known| known.eq_ignore_ascii_case(name))) {
            Some(zone) => Ok(Self { local: before_name.trim_end(), seconds_east: Some(zone.hours_east * 3600) }),
            None if !name.is_empty() && !is_am_or_pm && before_name.contains(':') => Err(ParseError::UnknownZone),
            None => Ok(Self { local: text, seconds_east: None }),
        }
    }

    /// Splits off an offset such as `-03`, `-0300` or `-3:00`, which may follow `UTC` or `GMT`.
    fn with_offset(text: &'a str) -> Option<Self> {
        let (before, offset) = text.split_at(text.rfind(['+', '-'])?);
        let (sign, digits) = offset.split_at(1);
        let local = before.strip_suffix("UTC").or(before.strip_suffix("GMT")).unwrap_or(before);
        // A dash also stands between the parts of a day, so a minus comes after a space or a time of day.
        let is_compact = local.len() >= 12 && local.bytes().take(8).all(|byte| byte.is_ascii_digit());
        if sign == "-" && !(local.ends_with(' ') || local.contains(':') || is_compact) {
            return None;
        }
        let (hours, minutes) = match digits.split_once(':') {
            Some(parts) => parts,
            None if digits.len() == 4 => digits.split_at_checked(2)?,
            None => (digits, "00"),
        };
        if hours.len() > 2 || minutes.len() != 2 {
            return None;
        }
        let hours = hours.parse::<i64>().ok().filter(|&hours| hours <= OFFSET_HOURS_MAX)?;
        let minutes = minutes.parse::<i64>().ok().filter(|&minutes| minutes < 60)?;
        let seconds = (hours * 60 + minutes) * 60;
        Some(Self { local: local.trim_end(), seconds_east: Some(if sign == "-" { -seconds } else { seconds }) })
    }
}
