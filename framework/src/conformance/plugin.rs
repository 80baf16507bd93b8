//! Runs the right kit on each component of a built plugin.

use std::path::Path;

use oxshmem_params::Settings;

use super::{Kit, Report};
use crate::discovery::loader::{Library, Scan};
use crate::*;

/// A built plugin, in any language.
pub struct Plugin(Library);

impl Plugin {
    /// Reads its manifest, and runs none of its code.
    pub fn open(file: &Path) -> Result<Self> {
        let (file, mut scan) = (std::path::absolute(file)?, Scan::default());
        let read = scan.add_file(&file);
        read.map_err(|reason| Error::failed(reason).context(file.display()))?;
        Ok(Self(scan.libraries.remove(0)))
    }

    /// Those that its manifest lists.
    pub fn components(&self) -> &'static [Description] {
        self.0.components
    }

    /// `None` for an interface that has no kit. An atomic component runs over the plugin's spml of
    /// the same name, if it has one.
    pub fn check(&self, component: &Description, settings: &Settings) -> Result<Option<Report>> {
        let spml = self
            .components()
            .iter()
            .find(|it| it.is::<dyn Spml>(component.name));
        Ok(Some(match component.interface {
            "spml" => self.kit::<dyn Spml>(component, settings)?.run(),
            "atomic" => {
                let mut kit = self.kit::<dyn Atomic>(component, settings)?;
                kit.transport = spml
                    .map(|it| self.kit(it, settings).map(Box::new))
                    .transpose()?;
                kit.run()
            }
            "memkind" => self.kit::<dyn MemKind>(component, settings)?.run(),
            "device_class" => self.kit::<dyn DeviceClass>(component, settings)?.run(),
            "ctx" => self.kit::<dyn Ctx>(component, settings)?.run(),
            "scoll" => self.kit::<dyn Scoll>(component, settings)?.run(),
            _ => return Ok(None),
        }))
    }

    fn kit<F: Framework + ?Sized>(
        &self,
        component: &Description,
        settings: &Settings,
    ) -> Result<Kit<F>> {
        let entry = self
            .0
            .open(component)
            .map_err(|error| error.context(component))?;
        let values = settings.values(
            &format!("{}_{}", component.framework, component.name),
            component.params,
        )?;
        Ok(values
            .into_iter()
            .fold(Kit::new(*component, Ok(*entry.0)), |kit, (name, value)| {
                kit.set(name, value)
            }))
    }
}
