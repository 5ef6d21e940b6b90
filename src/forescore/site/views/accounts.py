"""The home page, accounts, and the site's administration."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, logout
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import SetPasswordForm
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.utils.http import url_has_allowed_host_and_scheme

from forescore.errors import InputError
from forescore.site import demo
from forescore.site.access import require_permission
from forescore.site.forms import capture_input_errors, get_bound_data
from forescore.site.forms.accounts import ProfileForm, RegistrationForm, ResetForm
from forescore.site.models import Tournament, User
from forescore.site.services import accounts, links, staff
from forescore.site.views.common import get_search_query, paginate, parse_id, redirect_with_message, render_form_page
from forescore.site.views.idempotency import make_post_idempotent
from forescore.wording import format_count


def show_home(request: HttpRequest) -> HttpResponse:
    user, tournaments = request.user, Tournament.objects.order_by("-id").prefetch_related("rounds")
    user_tournaments = tournaments.none()
    if user.is_authenticated:
        is_staff = Q(id__in=user.organised.all()) | Q(id__in=user.coded.all())
        user_tournaments = tournaments.filter(is_staff | Q(id__in=user.memberships.values("tournament")))
    public_tournaments = tournaments.filter(public=True).exclude(id__in=user_tournaments)
    context = {"user_tournaments": user_tournaments, "public_tournaments": public_tournaments}
    return render(request, "site/home.html", context)


def register_user(request: HttpRequest) -> HttpResponse:
    form = RegistrationForm(**get_bound_data(request))
    if form.is_valid() and (user := form.create_user()):
        login(request, user)
        next_url = request.GET.get("next", "")
        is_local = next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, None)
        return redirect(next_url if is_local else "home")
    return render(request, "site/accounts/register.html", {"form": form})


def create_first_organiser(request: HttpRequest, token: str) -> HttpResponse:
    links.require_token(token, "first")
    if accounts.get_first_organiser_path() is None:
        raise Http404
    form = RegistrationForm(**get_bound_data(request))
    if form.is_valid() and (user := form.create_user()):
        accounts.appoint_administrator(user)
        demo.grant_demo_roles(user)
        login(request, user)
        return redirect("home")
    introduction = "Create the first account. It organises tournaments and administers this site."
    return render_form_page(request, form, "Welcome to Forescore", "Create account", introduction)


@make_post_idempotent
def accept_invitation(request: HttpRequest, token: str) -> HttpResponse:
    if (invitation := staff.find_invitation(token)) is None:
        raise Http404
    if request.method == "POST" and request.user.is_authenticated:
        staff.accept_invitation(invitation, request.user)
        return redirect("organise" if invitation.role == "organiser" else "code_next", invitation.tournament.slug)
    return render(request, "site/accounts/invitation.html", {"invitation": invitation})


@make_post_idempotent
@login_required
def edit_account(request: HttpRequest) -> HttpResponse:
    user = request.user
    form = ProfileForm(user, **get_bound_data(request, "save"))
    if form.is_valid():
        with capture_input_errors(form):
            email = form.cleaned_data["email"]
            is_complete = email == user.email or accounts.request_email_change(user, email)
            User.objects.filter(id=user.id).update(name=form.cleaned_data["name"])
            pending = f"Saved. Your address changes when you open the link that was mailed to {email}."
            return redirect_with_message(request, "Saved." if is_complete else pending, "account")
    if get_bound_data(request, "erase"):
        try:
            accounts.erase_account(user)
        except InputError as error:
            messages.error(request, str(error))
        else:
            logout(request)
            return redirect_with_message(request, "Your account is erased.", "home")
    return render(request, "site/accounts/account.html", {"form": form})


@login_required
def confirm_email(request: HttpRequest, token: str) -> HttpResponse:
    if (email := accounts.read_email_token(request.user, token)) is None:
        raise Http404
    form = forms.Form(**get_bound_data(request))
    if form.is_valid():
        with capture_input_errors(form):
            accounts.confirm_email_change(request.user, email)
            return redirect_with_message(request, f"Your address is now {email}.", "account")
    return render_form_page(request, form, "Confirm your address", "Confirm", f"You will sign in as {email}.")


@login_required
def manage_users(request: HttpRequest) -> HttpResponse:
    require_permission(request.user.is_administrator)
    users = User.objects.filter(is_active=True).order_by("email")
    context = {}
    if request.method == "POST":
        person = get_object_or_404(users, id=parse_id(request.POST, "user"))
        if get_bound_data(request, "reset"):
            context = {"person": person, "link": accounts.build_reset_url(person)}
        else:
            users.filter(id=person.id).update(may_organise=bool(get_bound_data(request, "allow")))
            return redirect(request.get_full_path())
    query = get_search_query(request)
    matches = users.filter(Q(email__icontains=query) | Q(name__icontains=query))
    return render(request, "site/accounts/people.html", context | {"page": paginate(request, matches)})


def request_password_reset(request: HttpRequest) -> HttpResponse:
    form = ResetForm(**get_bound_data(request))
    if settings.MAIL_ENABLED and form.is_valid():
        with capture_input_errors(form):
            accounts.send_reset_link(form.cleaned_data["email"])
            return redirect_with_message(request, "If that address has an account, a link is on its way.", "login")
    return render(request, "site/accounts/reset.html", {"form": form, "mail_enabled": settings.MAIL_ENABLED})


class _TokenRevocationMixin:
    """A new password revokes the account's API tokens: whoever knew the old one could have made them."""

    template_name = "site/accounts/password.html"
    request: HttpRequest

    def form_valid(self, form: SetPasswordForm) -> HttpResponse:
        token_count, _ = form.user.tokens.all().delete()
        response = super().form_valid(form)  # type: ignore[misc]
        messages.success(self.request, "Your password is changed.")
        if token_count:
            revoked = format_count(token_count, "API token was", "API tokens were")
            messages.warning(self.request, f"{revoked} revoked. Make a new one for each of your scripts.")
        return response


class PasswordResetConfirmView(_TokenRevocationMixin, auth.PasswordResetConfirmView):
    success_url = reverse_lazy("home")
    post_reset_login = True


class PasswordChangeView(_TokenRevocationMixin, auth.PasswordChangeView):
    success_url = reverse_lazy("account")
