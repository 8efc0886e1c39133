//! The zone or the offset at the end of a date.

use super::ParseError;

/// Hours east of UTC. Names that several countries use, such as CST, IST and BST, are left out.
const ZONES: &[(&[&str], i64)] = &[
    (&["Z", "UT", "UTC", "GMT", "WET"], 0),
    (&["CET", "WEST"], 1),
    (&["CEST", "EET", "SAST"], 2),
    (&["EEST", "MSK"], 3),
    (&["HKT", "SGT", "AWST"], 8),
    (&["JST", "KST"], 9),
    (&["AEST"], 10),
    (&["AEDT"], 11),
    (&["NZST"], 12),
    (&["NZDT"], 13),
    (&["BRST"], -2),
    (&["BRT", "ART"], -3),
    (&["EDT"], -4),
    (&["EST", "CDT"], -5),
    (&["MDT"], -6),
    (&["MST", "PDT"], -7),
    (&["PST"], -8),
];
const OFFSET_HOURS_MAX: i64 = 14;

pub struct Zoned<'a> {
    /// The date without its zone.
    pub local: &'a str,
    pub seconds_east: i64,
}

impl<'a> Zoned<'a> {
    pub fn split(text: &'a str) -> Result<Self, ParseError> {
        let before_name = text.trim_end_matches(|last: char| last.is_ascii_alphabetic() || "/_".contains(last));
        let name = &text[before_name.len()..];
        // A name after an offset only explains it: `-0300 BRT` and `-03:00[America/Sao_Paulo]`.
        let before_brackets = text.strip_suffix([')', ']']).and_then(|text| text.rsplit_once(['(', '[']));
        let is_half_of_day = ["AM", "PM"].iter().any(|half| half.eq_ignore_ascii_case(name));
        let before_remark = match before_brackets {
            Some((before, _)) => before,
            None if is_half_of_day => text,
            None => before_name,
        };
        if let Some(zoned) = Self::with_offset(before_remark.trim_end()) {
            return Ok(zoned);
        }
        match ZONES.iter().find(|(names, _)| names.iter().any(|known| known.eq_ignore_ascii_case(name))) {
            Some((_, hours)) => Ok(Self { local: before_name.trim_end(), seconds_east: hours * 3600 }),
            None if !name.is_empty() && !is_half_of_day && before_name.contains(':') => Err(ParseError::UnknownZone),
            None => Ok(Self { local: text, seconds_east: 0 }),
        }
    }

    /// `-03`, `-0300` and `-3:00`, also after `UTC` or `GMT`.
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
        Some(Self { local: local.trim_end(), seconds_east: if sign == "-" { -seconds } else { seconds } })
    }
}
