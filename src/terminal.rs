//! Makes text from users, files and servers safe to print on a terminal.

/// Shows as escapes, such as `\n` and `\u{1b}`, the characters that would command a terminal, start another line or
/// turn the rest of the line around. All other text is unchanged, so applying this twice does no harm.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let separates_lines = matches!(character, '\u{2028}' | '\u{2029}');
        let overrides_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || separates_lines || overrides_direction {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn commands_and_line_ends_are_shown_as_escapes() {
        assert_eq!(printable("a\u{1b}[2J\r\nb\t\u{9b}\u{7f}"), r"a\u{1b}[2J\r\nb\t\u{9b}\u{7f}");
        assert_eq!(printable("\u{202e}cod.exe\u{2066}\u{2028}"), r"\u{202e}cod.exe\u{2066}\u{2028}");
    }

    #[test]
    fn ordinary_text_is_unchanged() {
        for text in
            [r#"C:\new "it's""#, "cafe\u{301}", "हिन्दी ภาษาไทย 日本語", "שלום\u{200f} می\u{200c}رود", "👩\u{200d}💻"]
        {
            assert_eq!(printable(text), text);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_becomes_one_line_that_needs_no_more_escaping(characters in any::<Vec<char>>()) {
            let shown = printable(&String::from_iter(characters));
            prop_assert!(!shown.contains(char::is_control));
            prop_assert_eq!(printable(&shown), shown);
        }
    }
}
