// The project's configuration, with video on wherever it is on for retries. jr removes its copy after the run.
import theirs from 'THEIRS';

function filming(settings) {
  const video = typeof settings.use?.video === 'string' ? {mode: settings.use.video} : settings.use?.video;
  if (!/retry|retries/.test(video?.mode)) return settings;
  return {...settings, use: {...settings.use, video: {...video, mode: 'on'}}};
}

export default Promise.resolve(theirs).then(config => ({...filming(config), projects: config.projects?.map(filming)}));
