//! The tellings of the commons, which differ in a wording file only.

use std::sync::LazyLock;

use commonweal_sim::Wording;

/// A name and a wording file with the keys of `wording/fishery.toml`. `Commons<YourStory>` is then a scenario.
pub trait Story: Default + Send + Sync + 'static {
    /// What a study's `scenario` calls it.
    const NAME: &str;

    /// Every sentence that its players read.
    fn wording() -> &'static Wording;
}

macro_rules! story {
    ($type:ident, $name:literal) => {
        #[doc = concat!("The story of the scenario `", $name, "`.")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $type;

        impl Story for $type {
            const NAME: &str = $name;

            fn wording() -> &'static Wording {
                static WORDING: LazyLock<Wording> =
                    LazyLock::new(|| Wording::new(include_str!(concat!("../../wording/", $name, ".toml"))));
                &WORDING
            }
        }
    };
}
story!(Fish, "fishery");
story!(Grass, "pasture");
story!(Water, "pollution");
