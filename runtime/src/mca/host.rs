//! The runtime as a component of a running job sees it.

use std::sync::Arc;

use oxshmem_framework::{Host, Job, Result, Spml};

use crate::failure::end_job;
use crate::launcher::Launcher;
use crate::node;

pub(crate) struct JobHost {
    pub framework: &'static str,
    pub component: String,
    pub verbosity: u32,
    pub job: Job,
    pub launcher: Launcher,
    pub transport: Option<Arc<dyn Spml>>,
}

impl JobHost {
    fn key(&self, key: &str) -> String {
        format!("{}.{}.{key}", &self.framework[..1], self.component)
    }

    fn about_component(&self, text: &str) -> String {
        format!("{} {}: {text}", self.framework, self.component)
    }
}

impl Host for JobHost {
    fn job(&self) -> Result<Job> {
        Ok(self.job)
    }

    fn log(&self, level: u32, text: &str) -> Result<()> {
        if level == 0 && crate::world::get().is_some() {
            self.launcher.warn_alone(&self.about_component(text));
        } else if level == 0 {
            self.launcher.link.warn(&self.about_component(text));
        } else if level <= self.verbosity {
            let line = format!(
                "oxshmem: PE {}: {}\n",
                self.job.pe,
                self.about_component(text)
            );
            eprint!("{line}");
        }
        Ok(())
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<()> {
        self.launcher.put(&self.key(key), value)
    }

    fn lookup(&self, pe: u32, key: &str) -> Result<Vec<u8>> {
        self.launcher.get(pe, &self.key(key))
    }

    fn host_name(&self, pe: u32) -> Result<String> {
        node::host_name(self.launcher, pe)
    }

    fn transport(&self) -> Result<Option<Arc<dyn Spml>>> {
        Ok(self.transport.clone())
    }

    fn serve(&self, message: &[u8]) -> Result<Vec<u8>> {
        crate::exit::serve(message).map_or_else(|| crate::spaces::serve(message), Ok)
    }

    fn end_job(&self, message: &str) -> Result<()> {
        end_job(self.about_component(message))
    }

    fn node_pes(&self) -> Result<Vec<u32>> {
        Ok(node::PES.get().cloned().unwrap_or_default())
    }

    fn interfaces(&self) -> Result<Vec<String>> {
        node::interfaces(self.launcher, self.job).cloned()
    }
}
