//! Lists the symbols that may stand beside an amount: its asset's code and currency signs.

use iso_currency::Currency;

/// Signs in common use besides the one that ISO's list gives a currency.
const FURTHER_SIGNS: &[Signs] = &[
    Signs { assets: &["BBD", "BND", "DOP", "FJD", "GYD", "HKD", "LRD", "NAD", "SBD", "SGD", "TWD"], signs: &["$"] },
    Signs { assets: &["USD"], signs: &["U$S", "U$"] },
    Signs { assets: &["AUD"], signs: &["A$"] },
    Signs { assets: &["CAD"], signs: &["C$", "Can$"] },
    Signs { assets: &["MXN"], signs: &["Mex$"] },
    Signs { assets: &["UYU"], signs: &["$"] },
    Signs { assets: &["CHF"], signs: &["Fr.", "Fr", "SFr.", "SFr"] },
    Signs { assets: &["DKK", "ISK", "NOK", "SEK"], signs: &["kr."] },
    Signs { assets: &["INR", "LKR", "MUR", "NPR", "PKR"], signs: &["Rs.", "Rs", "₨"] },
    Signs { assets: &["CNY"], signs: &["元", "RMB"] },
    Signs { assets: &["JPY"], signs: &["円"] },
    Signs { assets: &["KRW"], signs: &["원"] },
    Signs { assets: &["BGN"], signs: &["лв"] },
    Signs { assets: &["EGP"], signs: &["E£"] },
    Signs { assets: &["GEL"], signs: &["₾"] },
    Signs { assets: &["GHS"], signs: &["₵"] },
    Signs { assets: &["IDR"], signs: &["Rp."] },
    Signs { assets: &["PEN"], signs: &["S/."] },
    Signs { assets: &["RON"], signs: &["lei"] },
    Signs { assets: &["RUB"], signs: &["руб.", "руб", "р."] },
    Signs { assets: &["TRY"], signs: &["TL"] },
    Signs { assets: &["UAH"], signs: &["грн.", "грн"] },
    Signs { assets: &["BTC"], signs: &["₿"] },
    Signs { assets: &["ETH"], signs: &["Ξ"] },
];
/// Several countries share these, and tell them apart by their own two letters, as in `US$` and `JP¥`.
const SHARED_SIGNS: [char; 3] = ['$', '¥', '£'];
/// ISO's list has this placeholder for a currency without a sign.
const NO_SIGN: &str = "¤";

struct Signs {
    assets: &'static [&'static str],
    signs: &'static [&'static str],
}

/// Returns the asset's symbols, longest first, so that `US$` is found before `$`.
pub fn for_asset(asset: &str) -> Vec<String> {
    let mut symbols = Vec::new();
    // A digit in a code could not be told from the amount's.
    if !asset.is_empty() && !asset.contains(|character: char| character.is_ascii_digit()) {
        symbols.extend([asset.to_owned(), asset.to_lowercase()]);
    }
    if let Some(sign) =
        Currency::from_code(asset).map(|currency| currency.symbol().symbol).filter(|sign| sign != NO_SIGN)
    {
        if let Some(shared) = SHARED_SIGNS.into_iter().find(|&shared| sign.ends_with(shared)) {
            let country = &asset[..2];
            symbols.extend([format!("{country}{shared}"), format!("{shared}{country}")]);
            symbols.extend([format!("{country} {shared}"), format!("{shared} {country}")]);
        }
        symbols.push(sign);
    }
    for further in FURTHER_SIGNS.iter().filter(|further| further.assets.contains(&asset)) {
        symbols.extend(further.signs.iter().map(|&sign| sign.to_owned()));
    }
    symbols.sort_by_key(|symbol| std::cmp::Reverse(symbol.len()));
    symbols
}
