// Only the browser knows that files are on their way. style.css words each state.

if (!window.guardsUploads) {
  window.guardsUploads = true;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const part = (name) => document.querySelector(`.st-key-uploads [data-testid=stFile${name}]`);
  const chips = () => all('.st-key-uploads [data-testid=stFileChip]').length;
  let chosenAt = null, busyBox = null, asked = null, patience;
  const look = () => {
    if (busyBox && !busyBox.isConnected) {
      chosenAt = null;
      setTimeout(alert, 0, 'The form closed while files were uploading, so those were not saved.');
    }
    if (chosenAt !== chips()) chosenAt = null;
    busyBox = chosenAt !== null || part('ChipIconSpinner') ? part('Uploader') : null;
    const failed = part('ChipIconError'), button = asked;
    if (failed || !busyBox) asked = null;
    if (button && !failed && !busyBox) setTimeout(() => button.isConnected && button.click(), 100);
    document.body.dataset.uploads = failed ? 'failed' : asked ? 'asked' : busyBox ? 'arriving' : '';
    for (const way of all('.st-key-menu, .st-key-ways-out')) way.inert = !!busyBox;
    // A job's end may close the form, so no upload starts during one.
    for (const box of all('.st-key-uploads')) box.inert = !busyBox && !!all('[class*=st-key-job-]').length;
  };
  new MutationObserver(look).observe(document.body, {childList: true, subtree: true});
  for (const kind of ['change', 'drop']) addEventListener(kind, (event) => {
    const files = (event.dataTransfer ?? event.target).files;
    if (!files?.length || !event.target.closest?.('.st-key-uploads')) return;
    chosenAt = chips();  // a file is listed only once the server has given it an address
    clearTimeout(patience);
    patience = setTimeout(() => { chosenAt = null; look(); }, 20000);  // an empty folder is never listed
    look();
  }, true);
  addEventListener('click', (event) => {
    const button = event.target.closest?.('.st-key-after-uploads button');
    if (button && document.body.dataset.uploads) { event.stopPropagation(); asked = button; }
    else if (event.target.closest?.('.st-key-uploads, [class*=st-key-remove-uploads]')) asked = null;
    look();
  }, true);
  addEventListener('beforeunload', (event) => busyBox && event.preventDefault());
}
